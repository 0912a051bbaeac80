# find_package(vkpjrt) gives the targets vkpjrt::vkpjrt and vkpjrt::static.
if(NOT TARGET vkpjrt::vkpjrt)
  get_filename_component(_vkpjrt_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
  add_library(vkpjrt::vkpjrt SHARED IMPORTED)
  set_target_properties(vkpjrt::vkpjrt PROPERTIES
    IMPORTED_LOCATION "${_vkpjrt_prefix}/lib/libvkpjrt.so.@VERSION@"
    IMPORTED_SONAME libvkpjrt.so.0
    INTERFACE_INCLUDE_DIRECTORIES "${_vkpjrt_prefix}/include")
  add_library(vkpjrt::static STATIC IMPORTED)
  set_target_properties(vkpjrt::static PROPERTIES
    IMPORTED_LOCATION "${_vkpjrt_prefix}/lib/libvkpjrt.a"
    INTERFACE_LINK_LIBRARIES "pthread;dl;m"
    INTERFACE_INCLUDE_DIRECTORIES "${_vkpjrt_prefix}/include")
  unset(_vkpjrt_prefix)
endif()
