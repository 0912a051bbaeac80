# find_package(vkpjrt) gives the target vkpjrt::vkpjrt.
if(NOT TARGET vkpjrt::vkpjrt)
  get_filename_component(_vkpjrt_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
  add_library(vkpjrt::vkpjrt SHARED IMPORTED)
  set_target_properties(vkpjrt::vkpjrt PROPERTIES
    IMPORTED_LOCATION "${_vkpjrt_prefix}/lib/libvkpjrt.so.@VERSION@"
    IMPORTED_SONAME libvkpjrt.so.0
    INTERFACE_INCLUDE_DIRECTORIES "${_vkpjrt_prefix}/include")
  unset(_vkpjrt_prefix)
endif()
