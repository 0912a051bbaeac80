# find_package(vkpjrt) gives the targets vkpjrt::vkpjrt and vkpjrt::static, each if its library is installed.
get_filename_component(_vkpjrt_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
if(NOT TARGET vkpjrt::vkpjrt AND EXISTS "${_vkpjrt_prefix}/@LIBRARY@")
  add_library(vkpjrt::vkpjrt SHARED IMPORTED)
  set_target_properties(vkpjrt::vkpjrt PROPERTIES
    IMPORTED_LOCATION "${_vkpjrt_prefix}/@LIBRARY@"
    IMPORTED_SONAME "@SONAME@"
    INTERFACE_INCLUDE_DIRECTORIES "${_vkpjrt_prefix}/include")
  if(WIN32)
    set_target_properties(vkpjrt::vkpjrt PROPERTIES IMPORTED_IMPLIB "${_vkpjrt_prefix}/lib/vkpjrt.lib")
  endif()
endif()
if(NOT TARGET vkpjrt::static AND EXISTS "${_vkpjrt_prefix}/lib/libvkpjrt.a")
  string(REPLACE " " ";" _vkpjrt_libraries "@SYSTEM_LIBRARIES@")
  add_library(vkpjrt::static STATIC IMPORTED)
  set_target_properties(vkpjrt::static PROPERTIES
    IMPORTED_LOCATION "${_vkpjrt_prefix}/lib/libvkpjrt.a"
    INTERFACE_LINK_LIBRARIES "${_vkpjrt_libraries}"
    INTERFACE_INCLUDE_DIRECTORIES "${_vkpjrt_prefix}/include")
  unset(_vkpjrt_libraries)
endif()
unset(_vkpjrt_prefix)
