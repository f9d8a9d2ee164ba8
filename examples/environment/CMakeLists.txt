cmake_minimum_required(VERSION 3.25)
project(Chase LANGUAGES CXX)

find_package(Sluice REQUIRED)

add_executable(chase chase.cpp)
target_link_libraries(chase PRIVATE Sluice::rollout)
