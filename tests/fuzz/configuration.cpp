// Any text loads, or is refused with a ConfigError.

#include "fuzz.hpp"
#include "load.hpp"

void sluice::try_input(std::string_view input) {
  ProcessState process;
  try {
    load_text(input, process);
  } catch (const ConfigError& error) {
    require(*error.what() != '\0');
  }
}
