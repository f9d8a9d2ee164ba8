# The programs find what comes with them in ../share/sluice, so a build folder has links there.
set(shipped_sources python configs requirements/worker.txt)
set(shipped_names python configs requirements.txt)
file(MAKE_DIRECTORY "${PROJECT_BINARY_DIR}/share/sluice")
foreach(source name IN ZIP_LISTS shipped_sources shipped_names)
  file(CREATE_LINK "${PROJECT_SOURCE_DIR}/${source}" "${PROJECT_BINARY_DIR}/share/sluice/${name}" SYMBOLIC)
endforeach()
install(DIRECTORY python configs DESTINATION share/sluice
  PATTERN __pycache__ EXCLUDE PATTERN runs EXCLUDE PATTERN sluice EXCLUDE)
install(FILES requirements/worker.txt DESTINATION share/sluice RENAME requirements.txt)

file(GLOB torch_libraries "${SLUICE_TORCH_DIR}/lib" "${SLUICE_TORCH_DIR}/../nvidia/*/lib")
if(SKBUILD)
  # A wheel's prefix is site-packages/sluice, beside PyTorch. It brings the system's libraries along.
  set(search_path "$ORIGIN/../lib")
  foreach(folder ${torch_libraries})
    file(RELATIVE_PATH folder "${SLUICE_TORCH_DIR}/.." "${folder}")
    list(APPEND search_path "$ORIGIN/../../${folder}")
  endforeach()
  foreach(program sluice sluice-engine)
    set_target_properties(${program} PROPERTIES INSTALL_RPATH "${search_path}")
    target_link_options(${program} PRIVATE LINKER:--disable-new-dtags)  # For their needs too.
  endforeach()
  install(TARGETS sluice-engine DESTINATION bin)
  install(TARGETS sluice RUNTIME_DEPENDENCY_SET system_libraries DESTINATION bin)
  install(RUNTIME_DEPENDENCY_SET system_libraries DESTINATION lib
    PRE_EXCLUDE_REGEXES "^(ld-linux.*|lib(c|m|dl|rt|pthread|resolv|gcc_s|stdc\\+\\+))\\.so")
  return()
endif()

set_target_properties(sluice-engine PROPERTIES INSTALL_RPATH "${torch_libraries}")
install(TARGETS sluice sluice-engine DESTINATION bin)

foreach(part runtime rollout)
  set_target_properties(sluice_${part} PROPERTIES EXPORT_NAME ${part})
  install(TARGETS sluice_${part} EXPORT SluiceTargets DESTINATION lib INCLUDES DESTINATION include/sluice)
  install(DIRECTORY ${part} DESTINATION include/sluice FILES_MATCHING PATTERN "*.h")
endforeach()
install(EXPORT SluiceTargets NAMESPACE Sluice:: DESTINATION lib/cmake/Sluice)
include(CMakePackageConfigHelpers)
write_basic_package_version_file(SluiceConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/Dependencies.cmake cmake/SluiceConfig.cmake "${PROJECT_BINARY_DIR}/SluiceConfigVersion.cmake"
  DESTINATION lib/cmake/Sluice)
