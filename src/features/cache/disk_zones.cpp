#include "features/cache/disk_zones.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "features/cache/disk_store.hpp"
#include "features/cache/policy.hpp"
#include "sluice/base/text.hpp"

namespace sluice::features::cache {
namespace {

// nginx's manual promises about 8,000 keys for each megabyte of the zone.
constexpr std::uint64_t zone_bytes_per_file = 128;

std::vector<std::size_t> read_levels(const Argument* word) {
  std::vector<std::size_t> levels;
  for (std::string_view rest = word ? std::string_view{word->text()} : ""; word && (levels.empty() || !rest.empty());) {
    const std::string_view level = take_until(rest, ':');
    if ((level != "1" && level != "2") || levels.size() == 3)
      word->fail_expecting("up to three levels of 1 or 2, such as 1:2");
    levels.push_back(level == "1" ? 1 : 2);
  }
  return levels;
}

// These pace nginx's own helper processes and place its temporary files, so they are checked and have no effect.
void check_tuning(const Options& options) {
  if (const Argument* flag = options.find("use_temp_path")) flag->flag();
  for (const std::string helper : {"loader_", "manager_"}) {
    if (const Argument* count = options.find(helper + "files")) count->integer(0, 1'000'000'000);
    for (const char* rest : {"sleep", "threshold"}) {
      if (const Argument* time = options.find(helper + rest)) time->duration();
    }
  }
}

DiskLimits read_limits(const Options& options, const Argument& zone_size) {
  if (zone_size.size() < 8 * 1024) zone_size.fail_expecting("a size of at least 8k");
  DiskLimits limits{.files = zone_size.size() / zone_bytes_per_file};
  if (const Argument* size = options.find("max_size")) limits.bytes = size->size();
  if (const Argument* size = options.find("min_free")) limits.min_free = size->size();
  if (const Argument* time = options.find("inactive")) limits.inactive = time->duration();
  return limits;
}

std::filesystem::path folder_of(const Directive& directive, const Loader& loader) {
  return (loader.path(directive[0]) / "").lexically_normal().parent_path();
}

void refuse_shared_folder(const Directive& directive, const Loader& loader) {
  for (const std::string_view prefix : cached_protocols) {
    for (const Directive* other : loader.everywhere(std::string{prefix} + "cache_path")) {
      if (other == &directive) return;
      if (folder_of(*other, loader) == folder_of(directive, loader))
        directive.fail(fmt::format("the cache at {} already uses this folder", other->position.text()));
    }
  }
}

}  // namespace

Named<PerWorker<Store>> read_disk_zones(std::string_view directive_name, std::size_t local_bytes, Loader& loader) {
  Named<PerWorker<Store>> zones{"cache zone"};
  for (const Directive* directive : loader.everywhere(directive_name)) {
    const Options options{
        *directive,
        1,
        {"keys_zone=", "levels=", "max_size=", "min_free=", "inactive=", "use_temp_path=", "loader_files=",
         "loader_sleep=", "loader_threshold=", "manager_files=", "manager_sleep=", "manager_threshold="}};
    const Argument& zone = options.required("keys_zone");
    const std::size_t colon = zone.text().find(':');
    if (colon == 0 || colon == std::string::npos) zone.fail_expecting("a name and a size, such as pages:10m");
    const DiskLimits limits = read_limits(options, zone.slice(colon + 1));
    const std::vector<std::size_t> levels = read_levels(options.find("levels"));
    check_tuning(options);
    refuse_shared_folder(*directive, loader);

    loader.temp_folder(&(*directive)[0]);
    const std::filesystem::path path = folder_of(*directive, loader);
    const std::string place = fmt::format("{} {}", fmt::join(levels, ":"), path.string());
    const auto folder = loader.shared<DiskFolder>(place, [&] { return std::make_shared<DiskFolder>(path, levels); });
    const std::string identity = fmt::format("disk {} {} {} {} {} {}", limits.bytes, limits.files,
                                             limits.inactive.count(), limits.min_free, local_bytes, place);
    zones.add(zone.slice(0, colon), loader.per_worker<Store>(identity, [=](Worker& worker) {
      return std::make_shared<DiskStore>(worker.loop(), folder, limits, local_bytes);
    }));
  }
  return zones;
}

}  // namespace sluice::features::cache
