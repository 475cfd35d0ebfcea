find_package(Boost 1.81 REQUIRED)
find_package(spdlog REQUIRED)
find_package(CLI11 REQUIRED)
find_package(date REQUIRED)
find_library(csv_library csv REQUIRED)
pkg_check_modules(libraries REQUIRED IMPORTED_TARGET cjose hiredis libidn2 libmariadb libmaxminddb libpng libqrencode libpcre2-8 libsystemd luajit prometheus-cpp-core)

set(generated ${PROJECT_BINARY_DIR}/generated)

# A feature is a folder that defines features::NAME::create(). This header declares them all for feature_table.hpp.
file(GLOB feature_folders CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/features features/*)
list(TRANSFORM feature_folders REPLACE "(.+)" "namespace \\1 { std::unique_ptr<Feature> create()@end@ }")
list(JOIN feature_folders "\n" declarations)
string(REPLACE "@end@" ";" declarations "${declarations}")
file(CONFIGURE OUTPUT ${generated}/features.hpp @ONLY CONTENT
     "#pragma once\n#include \"sluice/feature.hpp\"\nnamespace sluice::features {\n@declarations@\n}\n")

# A Redis script or a web file is embedded as a string literal, by #include "features/NAME/FILE.inc".
file(GLOB_RECURSE embedded CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.lua *.html *.css *.js *.svg)
foreach(file ${embedded})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  file(READ ${file} text)
  file(CONFIGURE OUTPUT ${generated}/${file}.inc @ONLY CONTENT "R\"embedded(@text@)embedded\"\n")
endforeach()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(REMOVE_ITEM sources ${CMAKE_CURRENT_SOURCE_DIR}/main.cpp)
add_library(sluice_core STATIC ${sources})
target_include_directories(sluice_core PUBLIC ${PROJECT_SOURCE_DIR}/include ${CMAKE_CURRENT_SOURCE_DIR} ${generated})
target_compile_definitions(sluice_core PUBLIC SLUICE_VERSION="${PROJECT_VERSION}")
target_link_libraries(
  sluice_core
  PUBLIC fmt::fmt nlohmann_json::nlohmann_json Threads::Threads
  PRIVATE Boost::headers CLI11::CLI11 date::date ${csv_library} OpenSSL::SSL PkgConfig::libraries spdlog::spdlog)
target_precompile_headers(sluice_core PRIVATE <algorithm> <chrono> <coroutine> <filesystem> <functional> <map> <memory>
                          <memory_resource> <mutex> <optional> <set> <string> <unordered_map> <vector> <fmt/format.h>)

# The integration tests only drive the daemon, so they are linked with a sanitizer but not slowed by it.
add_library(sanitized INTERFACE)
target_link_libraries(sluice_core PRIVATE sanitized)
if(SLUICE_SANITIZE)
  target_compile_options(sanitized INTERFACE -fsanitize=${SLUICE_SANITIZE} -fno-sanitize-recover=all)
  # clang 14 cannot apply this check to coroutines.
  target_compile_options(sanitized INTERFACE $<$<CXX_COMPILER_ID:Clang>:-fno-sanitize=function>)
  target_link_options(sanitized INTERFACE -fsanitize=${SLUICE_SANITIZE})
endif()

add_executable(sluice main.cpp)
target_link_libraries(sluice PRIVATE sluice_core sanitized)
set_target_properties(sluice PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
