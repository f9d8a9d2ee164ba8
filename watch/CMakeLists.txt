pkg_check_modules(Httplib REQUIRED IMPORTED_TARGET cpp-httplib)

sluice_library(watch
  SOURCES chart.cpp curves.cpp diagnosis.cpp html.cpp learning_trend.cpp loggers.cpp prometheus.cpp report.cpp
          report_samples.cpp samples.cpp tensorboard.cpp wandb.cpp
  USES sluice_trial PkgConfig::Httplib)
