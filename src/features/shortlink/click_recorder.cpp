#include "features/shortlink/click_recorder.hpp"

#include "sluice/base/crypto.hpp"
#include "sluice/base/log.hpp"

namespace sluice::features::shortlink {
namespace {

constexpr Duration flush_interval{250};
constexpr int flushes_when_finishing = 10;
// Above max_detailed_bytes, clicks are counted without their details. Above max_bytes, clicks on links that have no
// tally yet are lost.
constexpr std::size_t max_detailed_bytes = 16 * 1024 * 1024;
constexpr std::size_t max_bytes = 32 * 1024 * 1024;
constexpr std::size_t bytes_per_link = 320;
// The batch limits bound how long one call keeps Redis busy.
constexpr std::size_t max_links_per_batch = 128;
constexpr std::size_t max_arguments_per_batch = 4096;

const RedisScript& record_clicks_script() {
  static const RedisScript script{
#include "features/shortlink/record_clicks.lua.inc"
  };
  return script;
}

}  // namespace

ClickRecorder::ClickRecorder(Loop& loop, std::shared_ptr<Redis> redis, std::shared_ptr<Counter> lost)
    : loop_(loop),
      redis_(std::move(redis)),
      lost_(std::move(lost)),
      keys_(redis_->prefix()),
      writer_id_(to_hex(random_bytes(8))),
      next_flush_(loop, [this] { flush(); }) {}

ClickRecorder::~ClickRecorder() {
  lost_->add(unwritten_);
  if (unwritten_ > 0) log(Level::error, "{} clicks could not be written to Redis", unwritten_);
}

void ClickRecorder::add(const Link& link, const Visit* visit) {
  StringMap<ClickTally>& tallies = partitions_[Keys::partition_of(link.stored_name)].tallies;
  auto entry = tallies.find(lookup_.assign(link.id).append(link.stored_name));
  if (entry == tallies.end()) {
    if (bytes_ >= max_bytes) return lost_->add();
    entry = tallies.try_emplace(lookup_).first;
    bytes_ += bytes_per_link;
  }
  ClickTally& tally = entry->second;
  const std::size_t before = tally.bytes();
  if (visit) {
    tally.add(*visit, bytes_ < max_detailed_bytes);
  } else {
    tally.add_bot();
  }
  bytes_ += tally.bytes() - before;
  ++unwritten_;
  if (!std::exchange(flush_is_due_, true)) next_flush_.set(flush_interval);
}

void ClickRecorder::flush() {
  for (std::size_t i = 0; i < partitions_.size(); ++i) {
    if (!partitions_[i].writer.running()) partitions_[i].writer = write(i);
  }
  flush_is_due_ = unwritten_ > 0;
  if (flush_is_due_) next_flush_.set(flush_interval);
}

ClickRecorder::Batch ClickRecorder::take_batch(std::size_t partition) {
  Partition& part = partitions_[partition];
  Batch batch;
  batch.keys.add(keys_.writer(partition, writer_id_));
  batch.arguments.add(++part.batches);
  for (std::size_t links = 0;
       links < max_links_per_batch && batch.arguments.size() < max_arguments_per_batch && !part.tallies.empty();
       ++links) {
    const auto entry = part.tallies.extract(part.tallies.begin());
    const std::string_view code = std::string_view{entry.key()}.substr(Link::id_size);
    batch.keys.add(keys_.link(code)).add(keys_.statistics(code)).add(keys_.visits(code));
    entry.mapped().append_to(batch.arguments.add(entry.key().substr(0, Link::id_size)));
    batch.clicks += entry.mapped().clicks();
    batch.bytes += entry.mapped().bytes() + bytes_per_link;
  }
  return batch;
}

// Clicks that arrive during a write wait for the next flush, unless there is a backlog.
Task<> ClickRecorder::write(std::size_t partition) {
  Partition& part = partitions_[partition];
  for (bool more = part.unacknowledged || !part.tallies.empty(); more;) {
    const bool is_repeat = part.unacknowledged.has_value();
    if (!is_repeat) part.unacknowledged = take_batch(partition);
    more = !part.tallies.empty();
    const Batch& batch = *part.unacknowledged;
    const RedisResult result = co_await redis_->run(record_clicks_script(), batch.keys, batch.arguments);
    if (!result.ok()) co_return;
    bytes_ -= batch.bytes;
    unwritten_ -= batch.clicks;
    part.unacknowledged.reset();
  }
}

Task<> ClickRecorder::finish(std::shared_ptr<ClickRecorder> recorder) {
  for (int flushes = 0; recorder->unwritten_ > 0 && flushes < flushes_when_finishing; ++flushes) {
    recorder->flush();
    recorder->next_flush_.cancel();
    for (const Partition& part : recorder->partitions_) co_await part.writer;
    // The sleep also unwinds the writer task that resumed this coroutine, before the next flush destroys that task.
    co_await sleep_for(recorder->loop_, recorder->unwritten_ > 0 && flushes > 0 ? flush_interval : Duration{0});
  }
}

}  // namespace sluice::features::shortlink
