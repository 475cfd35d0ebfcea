#include "feature_table.hpp"
#include "server/command_line.hpp"

int main(int argc, char** argv) { return sluice::run_command_line(argc, argv, sluice::features::table); }
