#pragma once

#include "features.hpp"
#include "redis/feature.hpp"
#include "upstream/feature.hpp"

namespace sluice::features {

// Within a phase, handlers run in this order.
inline constexpr FeatureFactory table[] = {
    sluice::redis::create,       //
    acme::create,                //
    certificate_expiry::create,  //
    otel::create,                //
    map::create,                 //
    proxy_protocol::create,      //
    real_ip::create,             //
    cors::create,                //
    llm_usage::create,           //
    referer::create,             //
    secure_link::create,         //
    rewrite::create,             //
    access::create,              //
    consumers::create,           //
    auth::create,                //
    waiting_room::create,        //
    rate_limit::create,          //
    redis_call::create,          //
    seckill::create,             //
    lua::create,                 //
    mirror::create,              //
    cache::create,               //
    mysql::create,               //
    respond::create,             //
    empty_gif::create,           //
    stub_status::create,         //
    sluice::upstream::create,    //
    grpc::create,                //
    fastcgi::create,             //
    uwsgi::create,               //
    proxy::create,               //
    shortlink::create,           //
    metrics::create,             //
    health::create,              //
    admin::create,               //
    static_files::create,        //
    error_page::create,          //
    more_headers::create,        //
    charset::create,             //
    add_header::create,          //
    sub_filter::create,          //
    compression::create,         //
    ocsp_stapling::create,       //
    access_log::create,          //
};

}  // namespace sluice::features
