sluice_library(runtime
  SOURCES actor/compute_thread.cpp actor/directory.cpp actor/mailbox.cpp actor/sockets.cpp
          actor/trace.cpp actor/watchdog.cpp
          base/checksum.cpp base/clock.cpp base/errors.cpp
          config/config_reader.cpp config/config_writer.cpp config/options.cpp config/schema.cpp
          config/spelling.cpp
          network/communicator.cpp
          os/disk.cpp os/files.cpp os/log.cpp os/machine.cpp os/process.cpp os/shared_memory.cpp
          os/signals.cpp os/text.cpp
          wire/buffer_pool.cpp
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
sluice_library(http SOURCES http/http_client.cpp USES sluice_runtime PkgConfig::Curl)
