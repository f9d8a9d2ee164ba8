# The strict device is a library that a program loads in CUDA's place. It is never installed.
find_library(BOOST_CONTEXT boost_context REQUIRED)

set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")
# A CUDA build's programs have functions of the same names as the emulated kernels.
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
include_directories("${PROJECT_SOURCE_DIR}")

add_library(strict_device OBJECT
  backend.cpp card.cpp collectives.cpp cuda_operators.cpp fallback.cpp graphs.cpp tensors.cpp)
target_link_libraries(strict_device PUBLIC sluice_dependencies sluice_libtorch)

# add_strict_device(NAME THREADS_SOURCE FLAG ...) makes libNAME.so, for SLUICE_TEST_DEVICE=NAME.
function(add_strict_device name threads)
  add_library(${name} MODULE kernels.cpp ${threads})
  set_target_properties(${name} PROPERTIES UNITY_BUILD OFF)
  target_link_libraries(${name} PRIVATE strict_device)
  target_compile_options(${name} PRIVATE -ftls-model=initial-exec ${ARGN})
  target_link_options(${name} PRIVATE ${ARGN})
endfunction()

# A GPU faults on a misaligned load, where an x86 CPU would not.
add_strict_device(strict fibers.cpp -fsanitize=alignment -fsanitize-undefined-trap-on-error)
target_link_libraries(strict PRIVATE "${BOOST_CONTEXT}")
add_strict_device(strict-address threads.cpp -O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all)
add_strict_device(strict-thread threads.cpp -O1 -g1 -fsanitize=thread)
if(SLUICE_LINT)
  set_target_properties(strict-address strict-thread PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
endif()

# The library uses the program's own ZeroMQ collectives and files, so the program must export them.
function(can_load_strict_device)
  foreach(program ${ARGN})
    target_link_options(${program} PRIVATE "LINKER:--export-dynamic-symbol=_Z*6sluice*")
  endforeach()
endfunction()
