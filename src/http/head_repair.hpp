#pragma once

#include <string>
#include <string_view>

// These rewrite a head that nginx would read into the strict form that Beast reads.
namespace sluice {

// Ends every line with CRLF, and changes nothing else.
std::string with_crlf(std::string_view head);

// Also mends the slips of a backend that cannot change how the reply is framed. The status line may have extra blanks
// or no reason. A line that is no field is dropped, and a control byte in a value is percent-encoded.
std::string repaired_reply_head(std::string_view head);

}  // namespace sluice
