#include "features.hpp"
#include "redis/feature.hpp"
#include "server/command_line.hpp"

int main(int argc, char** argv) {
  using namespace sluice::features;
  // Within a phase, handlers run in this order.
  constexpr sluice::FeatureFactory table[] = {
      sluice::redis::create,  //
      map::create,            //
      real_ip::create,        //
      rewrite::create,        //
      access::create,         //
      auth::create,           //
      rate_limit::create,     //
      redis_call::create,     //
      seckill::create,        //
      lua::create,            //
      cache::create,          //
      mysql::create,          //
      respond::create,        //
      proxy::create,          //
      shortlink::create,      //
      metrics::create,        //
      health::create,         //
      admin::create,          //
      static_files::create,   //
      error_page::create,     //
      charset::create,        //
      add_header::create,     //
      access_log::create,     //
  };
  return sluice::run_command_line(argc, argv, table);
}
