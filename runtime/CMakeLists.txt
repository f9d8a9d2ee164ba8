sluice_library(runtime
  SOURCES buffer_pool.cpp checksum.cpp clock.cpp communicator.cpp compute_thread.cpp
          config_reader.cpp config_writer.cpp directory.cpp disk.cpp errors.cpp files.cpp log.cpp
          machine.cpp mailbox.cpp options.cpp process.cpp schema.cpp shared_memory.cpp signals.cpp
          sockets.cpp spelling.cpp text.cpp trace.cpp watchdog.cpp
  USES sluice_dependencies)

sluice_library(network
  SOURCES network/calls.cpp network/delta.cpp network/discovery.cpp network/interfaces.cpp
          network/key.cpp network/network.cpp network/redis_listing.cpp network/relay.cpp
          network/stream_reader.cpp network/stream_source.cpp network/zmq_communicator.cpp
  USES sluice_runtime)

sluice_library(cluster
  SOURCES cluster/autoscaler.cpp cluster/local_nodes.cpp cluster/node_pool.cpp cluster/options.cpp
          cluster/placer.cpp cluster/ray_nodes.cpp cluster/resources.cpp cluster/slurm_nodes.cpp
  USES sluice_network)

pkg_check_modules(Curl REQUIRED IMPORTED_TARGET libcurl>=7.84)
sluice_library(http SOURCES network/http_client.cpp USES sluice_runtime PkgConfig::Curl)
