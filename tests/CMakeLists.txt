find_package(GTest REQUIRED)
include(GoogleTest)

# The tests wait on other processes, so optimising them would only slow the build.
add_compile_options(-O0)

function(add_test_binary name)
  add_executable(${name} ${ARGN})
  target_include_directories(${name} PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(${name} PRIVATE GTest::gmock_main fmt::fmt nlohmann_json::nlohmann_json)
  target_precompile_headers(${name} PRIVATE <gmock/gmock.h> <gtest/gtest.h> <fmt/format.h>)
  target_compile_definitions(${name} PRIVATE SLUICE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
endfunction()

file(GLOB_RECURSE unit_sources CONFIGURE_DEPENDS unit/*.cpp)
add_test_binary(unit_tests ${unit_sources})
target_link_libraries(unit_tests PRIVATE sluice_core sanitized z)
gtest_discover_tests(unit_tests DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 180)
# unit/support/fake_clock.cpp stands in for std::chrono::steady_clock::now().
target_link_options(unit_tests PRIVATE LINKER:--wrap=_ZNSt6chrono3_V212steady_clock3nowEv)

file(GLOB_RECURSE integration_sources CONFIGURE_DEPENDS integration/*.cpp support/*.cpp)
add_test_binary(integration_tests ${integration_sources})
gtest_discover_tests(integration_tests DISCOVERY_MODE PRE_TEST TEST_FILTER -Gigabyte.* PROPERTIES TIMEOUT 180)
# The suites of the main features run a second time, with clients that speak HTTP/2.
set(over_http2 RateLimit.* Jwt.* ApiKey.* AuthRequest.* Identity.* Cache.* CachePrivacy.* CacheRefresh.* SharedCache.* ProxyCache.* DiskCache.* NginxLimits.* BasicAuth.* SubFilter.* Mirror.* Sale.*
               SaleInAFleet.* Order.* OrderOutcome.* Links.* Lua.* LuaSafety.* LuaPhases.* LuaBodies.* Compression.* StaticFiles.* Combinations.*
               ReloadUnderLoad.* Cors.* WaitingRoom.* Settling.* ModelCalls.*)
list(JOIN over_http2 : over_http2)
gtest_discover_tests(integration_tests DISCOVERY_MODE PRE_TEST TEST_FILTER ${over_http2} TEST_PREFIX OverHttp2.
                     PROPERTIES TIMEOUT 180 ENVIRONMENT SLUICE_TEST_HTTP2=1)
# Writing gigabytes would stall the disk under the tests beside it.
gtest_discover_tests(integration_tests DISCOVERY_MODE PRE_TEST TEST_FILTER Gigabyte.* PROPERTIES TIMEOUT 300 RUN_SERIAL ON)
add_library(faulty_disk MODULE preload/faulty_disk.cpp)
add_dependencies(integration_tests sluice faulty_disk)
target_link_libraries(integration_tests PRIVATE OpenSSL::SSL sluice_core sanitized)
target_compile_definitions(integration_tests PRIVATE SLUICE_BINARY="${PROJECT_BINARY_DIR}/sluice"
                                                     SLUICE_BUILD_DIR="${PROJECT_BINARY_DIR}"
                                                     FAULTY_DISK_LIBRARY="$<TARGET_FILE:faulty_disk>")
