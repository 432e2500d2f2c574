# `npx cmake-js build` makes the addon, as binding.gyp does. Plain CMake needs no Node, and makes
# only the library below the binding.
cmake_minimum_required(VERSION 3.16)
project(collectives LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_options(-Wall -Wextra -ffp-contract=off)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS
  native/sources.txt native/sources-gloo.txt)
file(STRINGS native/sources.txt sources)

file(GLOB gloo_list CONFIGURE_DEPENDS third_party/gloo/sources.txt)
if(gloo_list)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${gloo_list}")
  file(STRINGS "${gloo_list}" gloo_sources)
  add_library(gloo STATIC ${gloo_sources})
  target_include_directories(gloo SYSTEM PUBLIC third_party/gloo)
  target_compile_definitions(gloo INTERFACE COLLECTIVES_WITH_GLOO)
  # Gloo counts on includes that newer standard libraries no longer make for it.
  target_compile_options(gloo PRIVATE -w -includecstdint -includearray)
  file(STRINGS native/sources-gloo.txt sources_on_gloo)
  list(APPEND sources ${sources_on_gloo})
else()
  message(STATUS "Building without the gloo backend. `node scripts/gloo.mjs` gets its source.")
endif()

set(binding_sources ${sources})
list(FILTER binding_sources INCLUDE REGEX "^native/binding/")
list(FILTER sources EXCLUDE REGEX "^native/binding/")

find_package(Threads REQUIRED)
add_library(collectives_core OBJECT ${sources})
target_include_directories(collectives_core PUBLIC native)
target_link_libraries(collectives_core PUBLIC Threads::Threads ${CMAKE_DL_LIBS})
if(gloo_list)
  target_link_libraries(collectives_core PUBLIC gloo)
endif()

if(CMAKE_JS_VERSION)
  add_library(collectives MODULE ${binding_sources})
  set_target_properties(collectives PROPERTIES PREFIX "" SUFFIX ".node")
  target_include_directories(collectives SYSTEM PRIVATE ${CMAKE_JS_INC})
  target_compile_definitions(collectives PRIVATE
    NAPI_VERSION=8 NAPI_CPP_EXCEPTIONS NODE_API_SWALLOW_UNTHROWABLE_EXCEPTIONS)
  target_link_libraries(collectives PRIVATE collectives_core)
  # Our threads outlive the worker that first loaded the addon.
  target_link_options(collectives PRIVATE
    LINKER:-z,nodelete "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/native/exports.map")
endif()
