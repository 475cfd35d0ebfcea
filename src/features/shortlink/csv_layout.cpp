#include "features/shortlink/csv_layout.hpp"

#include <algorithm>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "sluice/base/csv.hpp"
#include "sluice/base/text.hpp"
#include "sluice/base/unix_time.hpp"

namespace sluice::features::shortlink {
namespace {

constexpr std::size_t max_rows_above_header = 50;

// Each field's column names are listed in order of preference, in lower case and without spaces or punctuation.
constexpr std::pair<std::string_view, std::string_view> aliases[] = {
    {"url", "longurl destinationurl originalurl targeturl longlink destination target url"},
    {"code", "shortcode customcode keyword code slug alias backhalf source key"},
    {"link", "shorturl shortlink bitlink link short"},
    {"other_links", "customlink customlinks custombitlinks"},
    {"title", "title"},
    {"tags", "tags"},
    {"created", "createdat datecreated creationdate createdon created timestamp date"},
    {"clicks", "visits clicks totalclicks totalvisits clickcount visitscount hits engagements"},
    {"starts_at", "startsat validsince"},
    {"expires_at", "expiresat validuntil expires expiry expirationdate"},
    {"max_visits", "maxvisits"},
    {"status", "redirectstatus"},
    {"forward_query", "forwardquery"}};

std::string normalise_name(std::string_view name) {
  std::string plain = lower_case(name);
  std::erase_if(plain, [](char c) { return !is_letter(c) && !is_digit(c); });
  return plain;
}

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

}  // namespace

CsvLayout::CsvLayout(std::string_view start) {
  if (start.find('\0') != std::string_view::npos) {
    throw BadInput{start.starts_with("PK") ? "this is a workbook or an archive; save it as CSV"
                                           : "this file is UTF-16 or binary; save it as CSV in UTF-8",
                   "not_csv"};
  }
  // The file's separator is the candidate that yields the most known columns.
  CsvLayout best = *this;
  for (const char candidate : {',', ';', '\t'}) {
    CsvReader reader{candidate};
    std::vector<CsvReader::Row> rows = reader.feed(start);
    std::ranges::move(reader.feed(""), std::back_inserter(rows));
    for (std::size_t i = 0; i < std::min(rows.size(), max_rows_above_header + 1); ++i) {
      separator = candidate;
      header_row = i + 1;
      if (read_header(rows[i]) && columns_.size() > best.columns_.size()) best = *this;
    }
  }
  if (best.columns_.empty())
    throw BadInput{"no header row names the targets' column, such as longUrl, url or Destination URL", "no_header"};
  *this = best;
}

bool CsvLayout::read_header(const CsvReader::Row& header) {
  if (std::ranges::any_of(header, [](const std::string& name) { return name.find("://") != std::string::npos; }))
    return false;
  std::vector<std::string> names;
  std::ranges::transform(header, std::back_inserter(names), normalise_name);
  columns_.clear();
  width_ = header.size();
  for (auto [field, spellings] : aliases) {
    while (!spellings.empty()) {
      const auto place = std::ranges::find(names, take_until(spellings, ' '));
      if (place != names.end()) columns_.emplace(field, place - names.begin());
    }
  }
  ignored_columns.clear();
  for (std::size_t i = 0; i < header.size(); ++i) {
    const bool is_used = std::ranges::any_of(columns_, [i](const auto& column) { return column.second == i; });
    if (!is_used && !trim(header[i]).empty()) ignored_columns.emplace_back(trim(header[i]));
  }
  return columns_.contains("url");
}

std::string_view CsvLayout::cell(const CsvReader::Row& row, std::string_view field) const {
  const auto column = columns_.find(field);
  return column == columns_.end() || column->second >= row.size() ? ""
                                                                  : without_formula_guard(trim(row[column->second]));
}

std::vector<std::string> CsvLayout::codes_in(const CsvReader::Row& row) const {
  const std::string_view code = cell(row, "code");
  const std::string link_path = path_of(cell(row, "link"), true);
  std::vector<std::string> codes;
  if (!code.empty()) codes.push_back(path_of(code, false));
  if (!code.empty() && !link_path.empty() && !('/' + link_path).ends_with('/' + codes[0]) &&
      !cell(row, "link").ends_with('=' + codes[0])) {
    // A spreadsheet turns a code such as 000012 or 12e345 into another number, but leaves the short URL alone.
    if (code.find_first_not_of("0123456789.,E+-") != std::string_view::npos) {
      throw BadInput{fmt::format(R"(the code "{:.64}" is not the one in the short URL, "{:.64}")", code, link_path),
                     "code_mismatch"};
    }
    codes[0] = link_path.substr(link_path.rfind('/') + 1);
  }
  std::string links = fmt::format("{} {}", codes.empty() ? cell(row, "link") : "", cell(row, "other_links"));
  std::ranges::replace_if(
      links, [](char c) { return c == ',' || c == '|' || c == ';' || c == '\n' || c == '\r'; }, ' ');
  for (std::string_view rest = links; !rest.empty();) {
    const std::string_view link = take_until(rest, ' ');
    if (!link.empty() && std::ranges::count(codes, path_of(link, true)) == 0) codes.push_back(path_of(link, true));
    if (codes.size() > 16) throw BadInput{"a row may hold at most 16 short links"};
  }
  return codes;
}

std::string CsvLayout::code_as_written(const CsvReader::Row& row) const {
  return (cell(row, "code").empty() ? path_of(cell(row, "link"), true) : std::string{cell(row, "code")}).substr(0, 256);
}

std::vector<Draft> CsvLayout::read(const CsvReader::Row& row, DateOrder order) const {
  if (std::any_of(row.begin() + static_cast<std::ptrdiff_t>(std::min(width_, row.size())), row.end(),
                  [](const std::string& extra) { return !extra.empty(); })) {
    throw BadInput{"this row has more cells than the header; a cell that holds the separator needs quotes"};
  }
  if (!std::ranges::all_of(row, is_utf8)) throw BadInput{"this row is not UTF-8; save the file as CSV in UTF-8"};
  nlohmann::json fields;
  for (const char* name : {"url", "title", "tags", "max_visits", "status", "forward_query"})
    fields[name] = cell(row, name);
  for (const char* name : {"starts_at", "expires_at"}) {
    if (!cell(row, name).empty()) fields[name] = read_date(cell(row, name), order);
  }
  std::vector<std::string> codes = codes_in(row);
  if (codes.empty()) codes.emplace_back();
  const std::int64_t tomorrow = unix_time() + 86'400;
  std::vector<Draft> drafts;
  for (const std::string& code : codes) {
    fields["custom_code"] = code;
    Draft& draft = drafts.emplace_back(read_draft(Fields{fields}));
    if (!cell(row, "created").empty())
      draft.link.created_microseconds = read_date(cell(row, "created"), order, tomorrow) * 1'000'000 + 1;
  }
  drafts[0].clicks = read_clicks(cell(row, "clicks"));
  return drafts;
}

}  // namespace sluice::features::shortlink
