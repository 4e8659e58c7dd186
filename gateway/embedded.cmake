# Embeds the page and the written parts of the discovery documents, for embedded.cc.
file(GLOB files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}
     web/index.html web/assets/* discovery/llms.txt discovery/openapi/*.yaml)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${files})
foreach(file ${files})
  file(READ ${file} text)
  string(REPLACE "@PROJECT_VERSION@" ${PROJECT_VERSION} text "${text}")
  string(APPEND entries "{\"${file}\", R\"embedded(${text})embedded\"},\n")
endforeach()
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/gateway/embedded.inc CONTENT "@entries@" @ONLY)
