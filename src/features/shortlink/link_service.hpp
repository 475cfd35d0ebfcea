#pragma once

#include "features/shortlink/click_recorder.hpp"
#include "features/shortlink/code_generator.hpp"
#include "features/shortlink/expiry_sweeper.hpp"
#include "features/shortlink/link_store.hpp"
#include "sluice/pipeline/loader.hpp"

namespace sluice::features::shortlink {

// One worker's store, code generator, click recorder and expiry sweeper for the links in one Redis.
class LinkService {
 public:
  static PerWorker<LinkService> for_redis(const RedisHandle& redis, Duration keep_expired, Loader& loader);

  LinkService(Loop& loop, const std::shared_ptr<Redis>& redis, std::shared_ptr<NearCache> cache,
              std::shared_ptr<SharedState> shared_state);
  ~LinkService() { loop_.detach(ClickRecorder::finish(recorder)); }

  const std::shared_ptr<SharedState> shared;
  LinkStore store;
  CodeGenerator codes;
  const std::shared_ptr<ClickRecorder> recorder;

 private:
  Loop& loop_;
  ExpirySweeper sweeper_;
};

}  // namespace sluice::features::shortlink
