# Runs at install time, with source, version, bindir and sysconfdir set.

function(install_filled template destination)
  set(file "$ENV{DESTDIR}${destination}")
  message(STATUS "Installing: ${file}")
  configure_file("${source}/${template}" "${file}" @ONLY NO_SOURCE_PERMISSIONS)
endfunction()

# An operator's own files are never overwritten.
function(install_unless_present template destination)
  if(NOT EXISTS "$ENV{DESTDIR}${destination}")
    install_filled(${template} "${destination}")
  endif()
endfunction()

install_filled(config/systemd/sluice.service.in "${CMAKE_INSTALL_PREFIX}/lib/systemd/system/sluice.service")
install_filled(packaging/sluice.8.in "${CMAKE_INSTALL_PREFIX}/share/man/man8/sluice.8")
install_unless_present(config/sluice.conf "${sysconfdir}/sluice/sluice.conf")
install_unless_present(packaging/sluice.logrotate.in "${sysconfdir}/logrotate.d/sluice")
