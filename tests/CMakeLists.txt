find_package(GTest REQUIRED)
include(GoogleTest)

# The tests wait on other processes, so optimising them would only slow the build.
add_compile_options(-O0)

function(add_test_binary name)
  add_executable(${name} ${ARGN})
  target_include_directories(${name} PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(${name} PRIVATE GTest::gmock_main fmt::fmt nlohmann_json::nlohmann_json Threads::Threads)
  target_precompile_headers(${name} PRIVATE <gmock/gmock.h> <gtest/gtest.h> <fmt/format.h>)
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 180)
endfunction()

file(GLOB_RECURSE unit_sources CONFIGURE_DEPENDS unit/*.cpp)
if(unit_sources)
  add_test_binary(unit_tests ${unit_sources})
  target_link_libraries(unit_tests PRIVATE sluice_core)
endif()

file(GLOB_RECURSE integration_sources CONFIGURE_DEPENDS integration/*.cpp support/*.cpp)
if(integration_sources)
  add_test_binary(integration_tests ${integration_sources})
  target_link_libraries(integration_tests PRIVATE OpenSSL::SSL)
  target_compile_definitions(integration_tests PRIVATE SLUICE_BINARY="${PROJECT_BINARY_DIR}/sluice"
                                                       SLUICE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
endif()
