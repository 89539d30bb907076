# The toolchain and libraries that build the server.
channels: [conda-forge, nodefaults]
dependencies:
  - gxx=15.3
  - cmake=4.4
  - ninja=1.13
  - mold=2.40
  - pkg-config=0.29 # with CMAKE_PREFIX_PATH, keeps CMake off the system's OpenSSL and SQLite
  - libarrow=23.0
  - libparquet=23.0
  - libarrow-compute=23.0
  - libarrow-flight=23.0
  - libboost-headers=1.91
  - simdjson=4.6
  - nlohmann_json=3.12
  - libsqlite=3.54
  - libcurl
  - zlib
  - zstd
  - snappy
  - croaring=4.7
  - xxhash=0.8
  - spdlog=1.17
  - cli11=2.7
  - tomlplusplus=3.3
