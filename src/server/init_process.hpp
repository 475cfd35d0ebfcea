#pragma once

namespace sluice {

// If this is process 1, as in a container, it forks. The parent passes signals on, reaps every orphan, and exits as the
// child does. Only the child returns. Call this before any thread is started.
void stand_in_for_init();

// Whether the container ends when this process does.
bool is_child_of_own_init();

}  // namespace sluice
