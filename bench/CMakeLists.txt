add_executable(bare_loop EXCLUDE_FROM_ALL bare_loop.cpp)
add_executable(delay_relay EXCLUDE_FROM_ALL delay_relay.cpp)
target_link_libraries(delay_relay PRIVATE Threads::Threads)
