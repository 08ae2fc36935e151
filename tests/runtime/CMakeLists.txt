nostall_add_test(runtime_slots LABEL base SOURCES slots_test.c LIBRARIES nostall_checked)
nostall_add_test(runtime_background LABEL base SOURCES background_test.c LIBRARIES nostall_checked)
