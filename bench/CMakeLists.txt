add_executable(bare_loop EXCLUDE_FROM_ALL bare_loop.cpp)
