find_package(Boost 1.81 REQUIRED)
find_package(spdlog REQUIRED)
find_package(CLI11 REQUIRED)
find_package(date REQUIRED)
find_library(csv_library csv REQUIRED)
pkg_check_modules(libraries REQUIRED IMPORTED_TARGET apr-util-1 cjose hiredis libbrotlienc libcares libdeflate libidn2 libisal
                  libmariadb libmaxminddb libnghttp2 libpng libqrencode libpcre2-8 libsystemd libzstd luajit prometheus-cpp-core zlib)

set(generated ${PROJECT_BINARY_DIR}/generated)

# A feature is a folder that defines features::NAME::create(). This header declares them all for feature_table.hpp.
file(GLOB feature_folders CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/features features/*)
list(TRANSFORM feature_folders REPLACE "(.+)" "namespace \\1 { std::unique_ptr<Feature> create()@end@ }" OUTPUT_VARIABLE declarations)
list(JOIN declarations "\n" declarations)
string(REPLACE "@end@" ";" declarations "${declarations}")
file(CONFIGURE OUTPUT ${generated}/features.hpp @ONLY CONTENT
     "#pragma once\n#include \"sluice/pipeline/feature.hpp\"\nnamespace sluice::features {\n@declarations@\n}\n")

# A Redis script or a web file is embedded as a string literal, by #include "features/NAME/FILE.inc".
file(GLOB_RECURSE embedded CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.lua *.html *.css *.js *.svg)
foreach(file ${embedded})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  file(READ ${file} text)
  file(CONFIGURE OUTPUT ${generated}/${file}.inc @ONLY CONTENT "R\"embedded(@text@)embedded\"\n")
endforeach()

# The integration tests only drive the daemon, so they are linked with a sanitizer but not slowed by it.
add_library(sanitized INTERFACE)
if(SLUICE_SANITIZE)
  target_compile_options(sanitized INTERFACE -fsanitize=${SLUICE_SANITIZE} -fno-sanitize-recover=all)
  # clang 14 cannot apply this check to coroutines.
  target_compile_options(sanitized INTERFACE $<$<CXX_COMPILER_ID:Clang>:-fno-sanitize=function>)
  target_link_options(sanitized INTERFACE -fsanitize=${SLUICE_SANITIZE})
endif()

# Every layer compiles with the same flags, so that all of them can share one precompiled header.
add_library(sluice_settings INTERFACE)
target_include_directories(sluice_settings INTERFACE ${PROJECT_SOURCE_DIR}/include ${CMAKE_CURRENT_SOURCE_DIR} ${generated})
target_compile_definitions(sluice_settings INTERFACE SLUICE_VERSION="${PROJECT_VERSION}")
target_link_libraries(sluice_settings INTERFACE fmt::fmt nlohmann_json::nlohmann_json Threads::Threads)

# Everything but main(), for the daemon, the unit tests and the fuzzers.
add_library(sluice_core INTERFACE)

# add_layer(FOLDER [LOWER_LAYER...]) builds a folder as a library. It also links all of the folder's objects with the
# lower layers alone, which fails if the folder uses a function from any other.
add_library(empty_main OBJECT ${generated}/empty_main.cpp)
file(CONFIGURE OUTPUT ${generated}/empty_main.cpp CONTENT "int main() {}\n")
function(add_layer folder)
  string(REPLACE "/" "_" name sluice_${folder})
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_library(${name} STATIC ${sources})
  list(TRANSFORM ARGN PREPEND sluice_ OUTPUT_VARIABLE lower_layers)
  target_link_libraries(
    ${name}
    PUBLIC ${lower_layers} sluice_settings
    PRIVATE Boost::headers CLI11::CLI11 date::date-tz ${csv_library} OpenSSL::SSL PkgConfig::libraries spdlog::spdlog sanitized)
  if(folder STREQUAL base)
    target_precompile_headers(${name} PRIVATE <algorithm> <chrono> <coroutine> <filesystem> <functional> <map> <memory>
                              <memory_resource> <mutex> <optional> <set> <string> <unordered_map> <vector> <fmt/format.h>)
  else()
    target_precompile_headers(${name} REUSE_FROM sluice_base)
  endif()
  target_link_libraries(sluice_core INTERFACE ${name})

  add_executable(${name}_link_check $<TARGET_OBJECTS:empty_main> $<TARGET_OBJECTS:${name}>)
  target_link_libraries(${name}_link_check PRIVATE ${name} sanitized)
endfunction()

add_layer(base)
add_layer(http base)
add_layer(config http)
add_layer(net config)
add_layer(pipeline net)
add_layer(upstream pipeline)
add_layer(redis pipeline)
add_layer(server pipeline)
foreach(feature ${feature_folders})
  add_layer(features/${feature} upstream redis)
endforeach()

add_executable(sluice main.cpp)
target_link_libraries(sluice PRIVATE sluice_core sanitized)
set_target_properties(sluice PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
