#include "features/shortlink/csv_layout.hpp"

#include <algorithm>
#include <set>

#include <fmt/core.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include "features/shortlink/csv_columns.hpp"
#include "sluice/base/crypto.hpp"
#include "sluice/base/csv.hpp"
#include "sluice/base/text.hpp"
#include "sluice/base/unix_time.hpp"

namespace sluice::features::shortlink {
namespace {

constexpr std::size_t max_rows_above_header = 50;

constexpr std::size_t longest_sample = 100;
constexpr char separators[] = {',', ';', '\t'};

std::vector<CsvReader::Row> rows_in(std::string_view text, char separator) {
  CsvReader reader{separator};
  std::vector<CsvReader::Row> rows = reader.feed(text);
  std::ranges::move(reader.feed(""), std::back_inserter(rows));
  return rows;
}

bool holds_a_url(std::string_view cell) { return cell.find("://") != std::string_view::npos; }

// Returns "s.example" for "https://s.example:8080/abc" or "s.example/abc".
std::string host_of(std::string_view link) {
  if (holds_a_url(link)) link.remove_prefix(link.find("://") + 3);
  return link.find('/') == std::string_view::npos ? "" : lower_case(link.substr(0, link.find_first_of(":/")));
}

std::vector<std::string> split_list(std::string list) {
  std::ranges::replace_if(
      list, [](char c) { return c == ',' || c == '|' || c == ';' || c == '\n' || c == '\r'; }, ' ');
  std::vector<std::string> items;
  for (std::string_view rest = list; !rest.empty();) {
    if (const std::string_view item = take_until(rest, ' '); !item.empty()) items.emplace_back(item);
  }
  return items;
}

// The export puts an apostrophe before a code that a spreadsheet would read as a number.
std::string_view unguarded(std::string_view code) { return code.substr(code.starts_with('\'') ? 1 : 0); }

// Returns "abc" for "https://s.example/abc?x", "s.example/abc" or "/abc/".
std::string path_of(std::string_view link, bool has_host) {
  if (const std::size_t scheme = link.find("://"); scheme != std::string_view::npos) {
    link.remove_prefix(scheme + 3);
    has_host = true;
  }
  link = link.substr(0, has_host ? link.find_first_of("?#") : link.size());
  while (link.ends_with('/')) link.remove_suffix(1);
  return std::string{link.substr(has_host ? link.find('/') + 1 : link.starts_with('/') ? 1 : 0)};
}

std::int64_t read_clicks(std::string_view cell) {
  const std::string plain = with_plain_spaces(cell);
  std::string_view text = plain;
  for (const std::string_view fraction : {".0", ",0", ".00", ",00"}) {
    if (text.ends_with(fraction)) text.remove_suffix(fraction.size());
  }
  std::string digits;
  for (std::size_t i = text.size(); i > 0;) {
    const bool is_thousands_separator = digits.size() % 3 == 0 && !digits.empty() &&
                                        std::string_view{",. '"}.find(text[i - 1]) != std::string_view::npos;
    if (!is_thousands_separator) digits.insert(digits.begin(), text[i - 1]);
    --i;
  }
  const std::optional<std::int64_t> clicks = digits.empty() ? 0 : parse_integer(digits);
  if (!clicks || *clicks < 0 || *clicks > 1'000'000'000'000)
    throw BadInput{fmt::format(R"(the clicks "{:.32}" are not a whole number)", text)};
  return *clicks;
}

// Codes are distinct, and look like codes or like short URLs. A column of counts or of dates does not.
bool may_be_codes(const std::vector<std::string_view>& cells) {
  const auto looks_like_one = [](std::string_view cell) { return is_code(path_of(cell, !host_of(cell).empty())); };
  const auto has_a_letter = [](std::string_view cell) { return std::ranges::any_of(cell, is_letter); };
  const auto is_most = [&cells](std::size_t count) { return 5 * count >= 4 * cells.size(); };
  return std::ranges::any_of(cells, has_a_letter) && is_most(std::ranges::count_if(cells, looks_like_one)) &&
         is_most(std::set(cells.begin(), cells.end()).size());
}

}  // namespace

CsvLayout::CsvLayout(std::string_view start, const std::optional<std::string>& chosen) {
  if (start.find('\0') != std::string_view::npos) {
    throw BadInput{start.starts_with("PK") ? "this is a workbook or an archive; save it as CSV"
                                           : "this file is UTF-16 or binary; save it as CSV in UTF-8",
                   "not_csv"};
  }
  find_header(start);
  if (columns_.empty()) guess_columns(start);
  if (columns_.empty())
    throw BadInput{"no header row names the targets' column, such as longUrl, url or Destination URL", "no_header"};
  if (chosen) choose_columns(*chosen);
  examine(rows_in(start, separator));
  if (chosen) doubt.clear();
}

// The file's separator and header are those that yield the most known columns.
void CsvLayout::find_header(std::string_view start) {
  std::ptrdiff_t most_known = 0;
  for (const char candidate : separators) {
    const std::vector<CsvReader::Row> rows = rows_in(start, candidate);
    for (std::size_t i = 0; i < std::min(rows.size(), max_rows_above_header + 1); ++i) {
      if (std::ranges::any_of(rows[i], holds_a_url)) continue;
      const std::vector<std::string_view> fields = fields_named_by(rows[i]);
      const std::ptrdiff_t known = std::ssize(fields) - std::ranges::count(fields, "");
      if (known <= most_known || std::ranges::count(fields, "url") == 0) continue;
      most_known = known;
      separator = candidate;
      header_row = i + 1;
      columns_.clear();
      for (std::size_t j = 0; j < fields.size(); ++j) columns_.push_back({std::string{trim(rows[i][j])}, fields[j]});
    }
  }
}

// The longest URL in the first row that has one is taken for a target, and the row above for the header.
void CsvLayout::guess_columns(std::string_view start) {
  for (const char candidate : separators) {
    const std::vector<CsvReader::Row> rows = rows_in(start, candidate);
    const auto first =
        std::ranges::find_if(rows, [](const CsvReader::Row& row) { return std::ranges::any_of(row, holds_a_url); });
    if (first == rows.end() || first->size() <= columns_.size()) continue;
    separator = candidate;
    header_row = first - rows.begin();
    CsvReader::Row names = header_row == 0 ? CsvReader::Row{} : first[-1];
    names.resize(first->size());
    const std::vector<std::string_view> fields = fields_named_by(names);
    columns_.clear();
    for (std::size_t i = 0; i < names.size(); ++i)
      columns_.push_back({std::string{trim(names[i])}, fields[i] == "url" ? "" : fields[i]});
    const auto target = std::ranges::max_element(
        *first, {}, [](const std::string& cell) { return holds_a_url(cell) ? cell.size() : 0; });
    columns_[target - first->begin()].field = "url";
    doubt = "no header row names the targets' column";
  }
}

void CsvLayout::choose_columns(std::string_view chosen) {
  const std::vector<std::string_view> known = import_fields();
  for (Column& column : columns_) column.field = {};
  for (Column& column : columns_) {
    const std::string_view field = trim(take_until(chosen, ','));
    if (field.empty()) continue;
    const auto found = std::ranges::find(known, field);
    if (found == known.end()) throw BadInput{fmt::format("columns may name only {}", fmt::join(known, ", "))};
    if (has(field)) throw BadInput{fmt::format("columns has {} twice", field), "repeated_column"};
    column.field = *found;
  }
  if (!chosen.empty()) throw BadInput{fmt::format("columns has more than the file's {} entries", columns_.size())};
  if (!has("url")) throw BadInput{"columns must say which one is the url", "no_url_column"};
}

void CsvLayout::examine(const std::vector<CsvReader::Row>& rows) {
  for (std::size_t i = 0; i < columns_.size(); ++i) {
    Column& column = columns_[i];
    std::vector<std::string_view> cells;
    for (std::size_t row = header_row; row < rows.size(); ++row) {
      if (i < rows[row].size() && !trim(rows[row][i]).empty()) cells.push_back(trim(rows[row][i]));
    }
    if (!cells.empty() && column.field != "password") column.sample = cells[0].substr(0, longest_sample);
    if (!doubt.empty() || has("code") || has("link") || !column.field.empty() ||
        is_known_not_to_hold_codes(column.name))
      continue;
    if (may_be_codes(cells))
      doubt = fmt::format(R"(column {}, "{:.64}", may hold the links' codes)", i + 1, column.name);
  }
}

nlohmann::json CsvLayout::describe_columns() const {
  nlohmann::json described = nlohmann::json::array();
  for (const Column& column : columns_)
    described.push_back({{"name", column.name}, {"field", column.field}, {"sample", column.sample}});
  return described;
}

std::vector<std::string> CsvLayout::ignored_columns() const {
  std::vector<std::string> names;
  for (const Column& column : columns_) {
    if (column.field.empty() && !column.name.empty()) names.push_back(column.name);
  }
  return names;
}

bool CsvLayout::has(std::string_view field) const { return std::ranges::count(columns_, field, &Column::field) > 0; }

std::string_view CsvLayout::cell(const CsvReader::Row& row, std::string_view field) const {
  const auto index = static_cast<std::size_t>(std::ranges::find(columns_, field, &Column::field) - columns_.begin());
  return index == columns_.size() || index >= row.size() ? "" : without_formula_guard(trim(row[index]));
}

// Databases and people have many ways to write that a date or a number is not set.
std::string_view CsvLayout::optional_cell(const CsvReader::Row& row, std::string_view field) const {
  constexpr std::string_view words_for_nothing[] = {
      "null", "nil", "none", "undefined", "\\n", "n/a", "-", "never", "0", "0000-00-00", "0000-00-00 00:00:00"};
  const std::string_view text = cell(row, field);
  return std::ranges::count(words_for_nothing, lower_case(text)) > 0 ? "" : text;
}

std::vector<CsvLayout::ShortLink> CsvLayout::links_in(const CsvReader::Row& row) const {
  const std::string_view code = unguarded(cell(row, "code"));
  const std::string link_path = path_of(cell(row, "link"), true);
  std::vector<ShortLink> links;
  if (!code.empty()) links.push_back({path_of(code, false), host_of(cell(row, "link"))});
  if (!code.empty() && !link_path.empty() &&
      !('/' + percent_decoded(link_path)).ends_with('/' + percent_decoded(links[0].code)) &&
      !cell(row, "link").ends_with('=' + links[0].code)) {
    // A spreadsheet turns a code such as 000012 or 12e345 into another number, but leaves the short URL alone.
    if (code.find_first_not_of("0123456789.,E+-") != std::string_view::npos) {
      throw BadInput{fmt::format(R"(the code "{:.64}" is not the one in the short URL, "{:.64}")", code, link_path),
                     "code_mismatch"};
    }
    links[0].code = link_path.substr(link_path.rfind('/') + 1);
  }
  for (const std::string& link :
       split_list(fmt::format("{} {}", links.empty() ? cell(row, "link") : "", cell(row, "other_links")))) {
    if (holds_a_url(link) && path_of(link, true) == host_of(link + '/'))
      throw BadInput{"this short URL has no code", "invalid_code"};
    if (std::ranges::count(links, path_of(link, true), &ShortLink::code) == 0)
      links.push_back({path_of(link, true), host_of(link)});
    if (links.size() > 16) throw BadInput{"a row may hold at most 16 short links"};
  }
  if (links.empty()) links.emplace_back();
  // An empty domain means the default one, whatever host the short URL has.
  if (has("domain")) links[0].domain = lower_case(optional_cell(row, "domain"));
  return links;
}

std::string CsvLayout::code_as_written(const CsvReader::Row& row) const {
  return (cell(row, "code").empty() ? path_of(cell(row, "link"), true) : std::string{cell(row, "code")}).substr(0, 256);
}

std::vector<Draft> CsvLayout::read(const CsvReader::Row& row, const DateStyle& dates, const LinkPolicy& policy) const {
  if (std::any_of(row.begin() + static_cast<std::ptrdiff_t>(std::min(columns_.size(), row.size())), row.end(),
                  [](const std::string& extra) { return !extra.empty(); })) {
    throw BadInput{"this row has more cells than the header; a cell that holds the separator needs quotes"};
  }
  if (!std::ranges::all_of(row, is_utf8)) throw BadInput{"this row is not UTF-8; save the file as CSV in UTF-8"};
  // Some shorteners export the links that their owners took down, which must not start to redirect again.
  constexpr std::string_view dead_states[] = {"deleted", "disabled", "inactive", "deactivated", "blocked"};
  if (const std::string state = lower_case(cell(row, "state")); std::ranges::count(dead_states, state) > 0)
    throw BadInput{fmt::format("the file says that this link is {}", state), "not_active"};
  nlohmann::json fields;
  for (const char* name : {"url", "title", "tags", "forward_query"}) fields[name] = cell(row, name);
  for (const char* name : {"max_visits", "fallback_url", "rules", "variants", "password_hash"})
    fields[name] = optional_cell(row, name);
  // The console writes a status as "301, permanent".
  fields["status"] = optional_cell(row, "status").substr(0, cell(row, "status").find(','));
  for (const char* name : {"starts_at", "expires_at"}) {
    if (!optional_cell(row, name).empty()) fields[name] = read_date(cell(row, name), dates);
  }

  const std::int64_t tomorrow = unix_time() + 86'400;
  std::vector<Draft> drafts;
  for (const auto& [code, domain] : links_in(row)) {
    fields["custom_code"] = code;
    fields["domain"] = policy.has_domain(domain) ? domain : "";
    Draft& draft = drafts.emplace_back(read_draft(Fields{fields}, policy));
    draft.may_shadow = !code.empty();
    if (draft.domain.empty()) draft.ignored_domain = domain;
    if (!optional_cell(row, "created").empty())
      draft.link.created_microseconds = read_date(cell(row, "created"), dates, tomorrow) * 1'000'000 + 1;
    // The dates are taken as they are written, because a second import may read them in another order or zone.
    if (code.empty()) {
      const Link& link = draft.link;
      draft.row_digest =
          to_hex(sha256(fmt::format("{}\n{}\n{}\n{}\n{}\n{}\n{}\n{}\n{}\n{}", link.url,
                                    link.has_conditions() ? fields.dump() : "", password_in(row).empty(), link.title,
                                    fmt::join(link.tags, ","), draft.domain, link.max_visits, cell(row, "created"),
                                    cell(row, "starts_at"), cell(row, "expires_at"))))
              .substr(0, 32);
    }
  }
  drafts[0].clicks = read_clicks(optional_cell(row, "clicks"));
  drafts[0].aliases = split_list(std::string{unguarded(cell(row, "aliases"))});
  if (!std::ranges::all_of(drafts[0].aliases, is_code))
    throw BadInput{"each of the aliases must be a code", "invalid_code"};
  return drafts;
}

}  // namespace sluice::features::shortlink
