#include "features/shortlink/csv_import.hpp"

#include <set>

#include <boost/unordered/unordered_flat_map.hpp>
#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "features/shortlink/csv_layout.hpp"
#include "features/shortlink/link_changes.hpp"
#include "features/shortlink/link_creator.hpp"
#include "features/shortlink/password.hpp"
#include "sluice/base/json.hpp"
#include "sluice/base/unix_time.hpp"

namespace sluice::features::shortlink {
namespace {

using Json = nlohmann::json;

constexpr Error less_guarded{400, "less_guarded",
                             "a link with this code exists already, without this row's password or cap"};
constexpr std::size_t links_at_once = 512;
constexpr std::size_t most_named_domains = 32;
constexpr std::int64_t max_rows = 5'000'000;

// Reads a buffered upload in pieces that are small enough not to stall the event loop. An empty piece marks the end.
class UploadReader {
 public:
  explicit UploadReader(RequestBody& body) : body_(body) {}

  Task<std::string> read() {
    constexpr std::size_t piece_size = 64 * 1024;
    std::string piece;
    while (piece.size() < piece_size && !(rest_.last && rest_.data.empty())) {
      if (rest_.data.empty()) rest_ = co_await body_.read();
      const std::string_view taken = rest_.data.substr(0, piece_size - piece.size());
      piece += taken;
      rest_.data.remove_prefix(taken.size());
    }
    co_return piece;
  }

 private:
  RequestBody& body_;
  BodyPiece rest_;
};

struct RowResult {
  enum class Kind { created, unchanged, failed };

  std::int64_t row;
  std::string code;
  Kind kind = Kind::failed;
  std::string_view label;
  std::string message;
};

class Import {
 public:
  Import(const LinkLocation& location, AdminCall& call)
      : location_(location),
        call_(call),
        exchange_(call.exchange),
        store_(location.service(exchange_).store),
        dry_run_(query_flag(exchange_, "dry_run", true)),
        dates_(read_date_style(exchange_.query("dates").value_or(""), exchange_.query("timezone").value_or(""))) {
    out_ = fmt::format(R"({{"code":200,"data":{{"dry_run":{},"rows":[)", dry_run_);
  }

  Task<Verdict> run() {
    UploadReader upload{exchange_.body};
    std::string piece = co_await upload.read();
    if (piece.starts_with("\xEF\xBB\xBF")) piece.erase(0, 3);
    const CsvLayout layout{piece, exchange_.query("columns")};
    if (!layout.doubt.empty() && !dry_run_)
      throw BadInput{layout.doubt + "; say how to read each column, as in columns=url,code,,title", "unclear_columns"};
    CsvReader reader{layout.separator};
    for (bool ended = false; !ended && stop_reason_.empty();) {
      ended = piece.empty();
      for (const CsvReader::Row& row : reader.feed(piece)) {
        if (++row_ > max_rows) stop_reason_ = "a file may have at most 5,000,000 rows";
        if (!stop_reason_.empty()) break;
        if (row_ > static_cast<std::int64_t>(layout.header_row)) start_row(row, layout);
        if (pending_.size() >= links_at_once) co_await collect();
      }
      if (stop_reason_.empty() && !reader.error().empty())
        pending_.push_back(failed_row(++row_, "bad_row", stop_reason_ = reader.error()));
      co_await collect();
      if (redis_failed_ && !exchange_.reply.head_sent() && count_of(RowResult::Kind::created) == 0)
        co_return exchange_.fail(errors::redis_unavailable);
      call_.outcome = dry_run_ ? "null" : json_text(counts());
      if (!exchange_.reply.head_sent()) exchange_.begin_stream("application/json");
      const bool delivered = co_await exchange_.reply.write(out_, false);
      if (!delivered) co_return Verdict::drop;
      out_.clear();
      // Yield, or invalid rows could stall the loop.
      co_await sleep_for(exchange_.worker->loop(), Duration{0});
      piece = co_await upload.read();
    }
    Json totals = counts();
    totals.update({{"columns", layout.describe_columns()},
                   {"column_doubt", layout.doubt.empty() ? Json{} : Json(layout.doubt)},
                   {"ignored_columns", layout.ignored_columns()},
                   {"ignored_domains", ignored_domains_},
                   {"stopped", stop_reason_.empty() ? Json{} : Json(stop_reason_)}});
    out_ = "\n]," + json_text(totals).substr(1) + "}\n";
    const bool delivered = co_await exchange_.reply.write(out_, true);
    co_return delivered ? Verdict::respond : Verdict::drop;
  }

 private:
  static Task<RowResult> failed_row(std::int64_t row, std::string_view label, std::string message,
                                    std::string code = "") {
    co_return RowResult{.row = row, .code = std::move(code), .label = label, .message = std::move(message)};
  }

  std::int64_t& count_of(RowResult::Kind kind) { return counts_[static_cast<std::size_t>(kind)]; }

  Json counts() {
    return {{"created", count_of(RowResult::Kind::created)},
            {"unchanged", count_of(RowResult::Kind::unchanged)},
            {"failed", count_of(RowResult::Kind::failed)}};
  }

  void start_row(const CsvReader::Row& row, const CsvLayout& layout) {
    if (std::ranges::all_of(row, [](const std::string& cell) { return trim(cell).empty(); })) return;
    try {
      if (layout.password_in(row).size() > longest_password) throw BadInput{"password is longer than 256 bytes"};
      for (Draft& draft : layout.read(row, dates_, location_.settings)) {
        if (is_domain(draft.ignored_domain) && ignored_domains_.size() < most_named_domains)
          ignored_domains_.insert(draft.ignored_domain);
        // Dates have a resolution of one second. Links of the same second keep the file's order, which is newest first
        // in an export.
        std::int64_t& created = draft.link.created_microseconds;
        created = (created == 0 ? started_at_ : draft.link.created_at()) * 1'000'000 + 999'999 - row_ % 999'999;
        pending_.push_back(import_link(row_, std::move(draft), std::string{layout.password_in(row)}));
      }
    } catch (const BadInput& invalid) {
      pending_.push_back(failed_row(row_, invalid.label, invalid.what(), layout.code_as_written(row)));
    }
  }

  // Records a link of a dry run. If an earlier row had the same code, returns the hash of that row's target.
  std::optional<std::size_t> record_dry_run(const Link& link) {
    const std::hash<std::string> hash;
    const auto [entry, is_new] = dry_run_targets_.try_emplace(hash(link.stored_name), hash(link.url));
    return is_new ? std::nullopt : std::optional{entry->second};
  }

  // Gives nothing if Redis fails.
  Task<std::optional<bool>> was_imported(const std::string& row_digest) {
    if (!dry_run_targets_.try_emplace(std::hash<std::string>{}(row_digest), 0).second) co_return true;
    const RedisWords command{"GET", store_.keys().imported_row(row_digest)};
    const RedisResult record = co_await store_.redis().call(command, command[1]);
    if (!record.ok()) co_return std::nullopt;
    if (record.value().text().size() <= Link::id_size) co_return false;
    const LinkLookup found = co_await store_.load(record.value().text().substr(Link::id_size));
    co_return found.available ? std::optional{found.link && record.value().text().starts_with(found.link->id)}
                              : std::nullopt;
  }

  Task<CreateResult> create(Draft draft, const std::string& password) {
    if (!password.empty()) {
      Json fields{{"password", password}};
      co_await hash_password_field(exchange_.worker->loop(), fields);
      draft.link.password_hash = fields.at("password_hash");
    }
    const std::vector<std::string> aliases = std::move(draft.aliases);
    CreateResult created = co_await create_link(std::move(draft), location_, exchange_);
    for (const std::string& alias : aliases) {
      if (created.error) break;
      const auto adding =
          add_alias(created.link, link_name(alias, domain_of(created.link.stored_name)), location_, exchange_);
      const std::optional<Error> error = co_await adding;
      if (error)
        created.error = Error{
            error->status, "alias_failed",
            exchange_.arena.join({"the link was made, but not its alias ", alias, ": ", error->message}), error->fault};
    }
    co_return created;
  }

  Task<RowResult> import_link(std::int64_t row, Draft draft, std::string password) {
    RowResult outcome{row, draft.link.stored_name, RowResult::Kind::created};
    const std::size_t wanted = std::hash<std::string>{}(draft.link.url);
    const bool wants_password = !password.empty() || !draft.link.password_hash.empty();
    const bool wants_cap = draft.link.max_visits != 0;
    std::optional<std::size_t> existing;
    std::optional<Error> error;
    if (!dry_run_) {
      const CreateResult created = co_await create(std::move(draft), password);
      error = created.error;
      if (!error) outcome.code = created.link.name();
      if (created.reused) outcome.kind = RowResult::Kind::unchanged;
    } else if (outcome.code.empty()) {
      const std::optional<bool> is_known = co_await was_imported(draft.row_digest);
      if (!is_known) error = errors::redis_unavailable;
      if (is_known == true) outcome.kind = RowResult::Kind::unchanged;
    } else {
      const Task<bool> routing = location_.is_routable(outcome.code, exchange_);
      const bool is_reachable = co_await routing;
      error = is_reachable ? code_taken : code_unreachable;
      if (error->label == code_taken.label) existing = record_dry_run(draft.link);
    }
    if (error && error->label == code_taken.label) {
      const LinkLookup found = co_await store_.load(outcome.code);
      if (found.link) existing = std::hash<std::string>{}(found.link->url);
      if (existing == wanted) outcome.kind = RowResult::Kind::unchanged;
      if (existing == wanted || (dry_run_ && !existing)) error.reset();
      if (!error && found.link &&
          ((wants_password && found.link->password_hash.empty()) || (wants_cap && found.link->max_visits == 0)))
        error = less_guarded;
      if (!found.available) error = errors::redis_unavailable;
    }
    if (!error) co_return outcome;
    redis_failed_ = redis_failed_ || error->fault == Fault::redis;
    co_return RowResult{row, outcome.code, RowResult::Kind::failed, error->label, std::string{error->message}};
  }

  Task<> collect() {
    constexpr const char* kinds[] = {"created", "unchanged", "failed"};
    for (const Task<RowResult>& task : pending_) {
      const RowResult outcome = co_await task;
      Json result{{"row", outcome.row}, {"result", kinds[static_cast<int>(outcome.kind)]}};
      if (!outcome.code.empty()) result["short_code"] = outcome.code;
      if (outcome.kind == RowResult::Kind::failed) result.update({{"error", outcome.label}, {"msg", outcome.message}});
      out_.append(counts_ == decltype(counts_){} ? "\n" : ",\n").append(json_text(result));
      ++count_of(outcome.kind);
    }
    pending_.clear();
    if (redis_failed_) stop_reason_ = "Redis failed; import the file again to go on";
  }

  const LinkLocation& location_;
  AdminCall& call_;
  Exchange& exchange_;
  LinkStore& store_;
  bool dry_run_;
  DateStyle dates_;
  std::set<std::string> ignored_domains_;
  std::int64_t started_at_ = unix_time();
  std::int64_t row_ = 0;
  std::array<std::int64_t, 3> counts_{};
  bool redis_failed_ = false;
  std::string stop_reason_;
  std::string out_;
  boost::unordered_flat_map<std::size_t, std::size_t> dry_run_targets_;
  std::vector<Task<RowResult>> pending_;
};

}  // namespace

Task<Verdict> import_links(const LinkLocation& location, AdminCall& call) {
  Exchange& exchange = call.exchange;
  if (starts_with_ignoring_case(exchange.request.headers.find("Content-Type").value_or(""), "multipart/")) {
    throw BadInput{"send the file itself as the body, as curl --data-binary @FILE does"};
  }
  Import import{location, call};
  // The upload is buffered first. An interrupted upload then imports nothing, and a client that sends its whole request
  // before reading cannot block the results.
  const std::optional<Error> error = co_await exchange.body.buffer();
  if (error) co_return exchange.fail(*error);
  const Verdict verdict = co_await import.run();
  co_return verdict;
}

}  // namespace sluice::features::shortlink
