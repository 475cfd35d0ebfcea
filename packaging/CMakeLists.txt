include(GNUInstallDirs)

# The unit names the binary and its configuration, so it is written for the prefix that is being installed to.
install(
  CODE "
  set(bindir \"\${CMAKE_INSTALL_PREFIX}/${CMAKE_INSTALL_BINDIR}\")
  set(sysconfdir \"\${CMAKE_INSTALL_PREFIX}/etc\")
  if(CMAKE_INSTALL_PREFIX STREQUAL /usr)
    set(sysconfdir /etc)
  endif()
  set(source \"${PROJECT_SOURCE_DIR}\")
  set(version ${PROJECT_VERSION})
  include(\"${CMAKE_CURRENT_SOURCE_DIR}/install.cmake\")")
install(TARGETS sluice)
install(FILES sluice.sysusers DESTINATION lib/sysusers.d RENAME sluice.conf)
install(FILES ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/CHANGELOG.md TYPE DOC)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs ${PROJECT_SOURCE_DIR}/config/examples ${PROJECT_SOURCE_DIR}/deploy TYPE DOC)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "HTTP gateway with exact, Redis-backed rate limits")
set(CPACK_PACKAGE_DESCRIPTION "A reverse proxy and web server that reads nginx-style configuration.")
set(CPACK_PACKAGE_CONTACT "The Sluice project")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION httpd)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS
    "adduser, ca-certificates, lua-cjson, lua-nginx-dns, lua-nginx-string, lua-resty-lrucache, media-types, redis-server (>= 5:7.0), tzdata")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS logrotate)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
file(GLOB CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA debian/*)
set(CPACK_OUTPUT_CONFIG_FILE ${PROJECT_BINARY_DIR}/CPackConfig.cmake)
include(CPack)
