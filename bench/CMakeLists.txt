tollbox_program(cold-start cold/main.cc executor)
# Every library that it maps would make its forks, and so the baselines, slower.
target_link_options(cold-start PRIVATE -Wl,--as-needed)
