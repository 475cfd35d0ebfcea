#pragma once

#include <string>
#include <string_view>

// These rewrite a head that nginx would read into the strict form that Beast reads.
namespace sluice {

// Ends every line with CRLF, and changes nothing else.
std::string with_crlf(std::string_view head);

// Ends every line with CRLF, and repairs those of a backend's mistakes that cannot change the reply's framing. The
// status line may have extra blanks or no reason. A malformed header line is dropped, and a control byte in a value is
// percent-encoded.
std::string repaired_reply_head(std::string_view head);

}  // namespace sluice
