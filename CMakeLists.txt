cmake_minimum_required(VERSION 3.24...4.1)
project(tlgee LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)

option(TLGEE_WERROR "Treat compiler warnings as errors" OFF)
option(TLGEE_SANITIZE "Build with AddressSanitizer and UBSan" OFF)
set(TLGEE_LEVELS "" CACHE STRING "Instruction levels to build, or native (default: all)")
set(TLGEE_EIGEN_DIR "" CACHE PATH "Folder that holds Eigen/Core (default: the eigency package's)")

find_package(Python 3.15 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)

if(NOT TLGEE_EIGEN_DIR)
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -c
            "import importlib.util as u; print(u.find_spec('eigency').submodule_search_locations[0])"
    OUTPUT_VARIABLE eigency_dir OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  file(TO_CMAKE_PATH "${eigency_dir}/eigen" TLGEE_EIGEN_DIR)
endif()

if(TLGEE_LEVELS STREQUAL native)
  include(CheckCXXSourceCompiles)
  set(CMAKE_REQUIRED_FLAGS -march=native)
  check_cxx_source_compiles("int main() { return __AVX2__ + __FMA__ + __BMI2__; }" runs_avx2)
  check_cxx_source_compiles("int main() { return __AVX512VL__ + __AVX512DQ__; }" runs_avx512)
  unset(CMAKE_REQUIRED_FLAGS)
  set(TLGEE_LEVELS baseline)
  foreach(level avx2 avx512)
    if(runs_${level})
      set(TLGEE_LEVELS ${level})
    endif()
  endforeach()
elseif(NOT TLGEE_LEVELS)
  set(TLGEE_LEVELS baseline)
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64|amd64" AND NOT CMAKE_OSX_ARCHITECTURES MATCHES "arm")
    list(APPEND TLGEE_LEVELS avx2 avx512)
  endif()
endif()

if(MSVC)
  set(flags_common /bigobj /utf-8 $<$<CXX_COMPILER_ID:MSVC>:/openmp:experimental>)
  set(flags_avx2 /arch:AVX2)
  set(flags_avx512 /arch:AVX512)
else()
  # Nothing reads errno or floating-point traps; without them more loops vectorise.
  set(flags_common -Wall -Wextra -Wno-ignored-attributes -fno-math-errno -fno-trapping-math)
  # Clang reports an `omp simd` loop that a level has no instructions for, such as a gather.
  list(APPEND flags_common $<$<CXX_COMPILER_ID:Clang,AppleClang>:-Wno-pass-failed>)
  # The levels x86-64-v3 and v4, spelt out because GCC 10 does not know their names.
  set(flags_avx2 -mavx2 -mfma -mf16c -mbmi -mbmi2 -mlzcnt -mmovbe -mpopcnt)
  # GCC reports its own AVX-512 intrinsics as uninitialised.
  set(flags_avx512 ${flags_avx2} -mavx512f -mavx512dq -mavx512cd -mavx512bw -mavx512vl
                   -mprefer-vector-width=512
                   $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized -Wno-uninitialized>)
endif()
if(TLGEE_SANITIZE)
  set(flags_sanitize -fsanitize=address,undefined -fno-sanitize-recover=all)
  list(APPEND flags_common ${flags_sanitize} -O1 -g1 -UNDEBUG)
endif()

function(tlgee_module name)
  pybind11_add_module(${name} NO_EXTRAS ${ARGN})
  target_compile_options(${name} PRIVATE ${flags_common} ${flags_${name}})
  target_link_options(${name} PRIVATE ${flags_sanitize})
  set_target_properties(${name} PROPERTIES COMPILE_WARNING_AS_ERROR ${TLGEE_WERROR})
  install(TARGETS ${name} DESTINATION tlgee/_native)
endfunction()

tlgee_module(cpu cpp/bindings/cpu.cpp)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS cpp/*.cpp)
list(FILTER sources EXCLUDE REGEX "bindings/cpu\\.cpp$")

# Each folder is compiled as one file, which halves the time spent on Eigen's templates.
foreach(source IN LISTS sources)
  get_filename_component(folder "${source}" DIRECTORY)
  get_filename_component(folder "${folder}" NAME)
  set_source_files_properties("${source}" PROPERTIES UNITY_GROUP ${folder})
endforeach()

# One module per level: Eigen's inline functions must never be shared between two levels.
foreach(level IN LISTS TLGEE_LEVELS)
  tlgee_module(${level} ${sources})
  target_include_directories(${level} PRIVATE cpp)
  target_include_directories(${level} SYSTEM PRIVATE "${TLGEE_EIGEN_DIR}")
  target_compile_definitions(${level} PRIVATE TLGEE_LEVEL=${level} EIGEN_DONT_PARALLELIZE
                                              EIGEN_USE_AVX512_GEMM_KERNELS=0)
  set_target_properties(${level} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  target_link_libraries(${level} PRIVATE OpenMP::OpenMP_CXX)
  if(APPLE AND OpenMP_libomp_LIBRARY)
    # Two copies of libomp in one process can crash it. Under this name, as in LightGBM, the loader
    # takes a copy that is already loaded, and otherwise Homebrew's or MacPorts'.
    get_filename_component(omp_folder "${OpenMP_libomp_LIBRARY}" DIRECTORY)
    set(omp_folders "${omp_folder}" /opt/homebrew/opt/libomp/lib /opt/local/lib/libomp)
    list(REMOVE_DUPLICATES omp_folders)
    set_target_properties(${level} PROPERTIES INSTALL_RPATH "${omp_folders}"
                                              BUILD_WITH_INSTALL_RPATH ON)
    add_custom_command(TARGET ${level} POST_BUILD
                       COMMAND install_name_tool -change "${OpenMP_libomp_LIBRARY}"
                               @rpath/libomp.dylib "$<TARGET_FILE:${level}>")
  endif()
endforeach()
