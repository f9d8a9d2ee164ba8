# find_package(Sluice) gives Sluice::runtime and Sluice::rollout.
if(NOT TARGET Sluice::runtime)
  include("${CMAKE_CURRENT_LIST_DIR}/Dependencies.cmake")
  include("${CMAKE_CURRENT_LIST_DIR}/SluiceTargets.cmake")
endif()
