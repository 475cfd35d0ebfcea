#pragma once

#include "features.hpp"
#include "redis/feature.hpp"
#include "upstream/feature.hpp"

namespace sluice::features {

// Within a phase, handlers run in this order.
inline constexpr FeatureFactory table[] = {
    sluice::redis::create,     //
    map::create,               //
    proxy_protocol::create,    //
    real_ip::create,           //
    rewrite::create,           //
    access::create,            //
    auth::create,              //
    rate_limit::create,        //
    redis_call::create,        //
    seckill::create,           //
    lua::create,               //
    cache::create,             //
    mysql::create,             //
    respond::create,           //
    sluice::upstream::create,  //
    grpc::create,              //
    fastcgi::create,           //
    uwsgi::create,             //
    proxy::create,             //
    shortlink::create,         //
    metrics::create,           //
    health::create,            //
    admin::create,             //
    static_files::create,      //
    error_page::create,        //
    charset::create,           //
    add_header::create,        //
    compression::create,       //
    access_log::create,        //
};

}  // namespace sluice::features
