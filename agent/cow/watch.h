/* A thread that hears of each new change in a copy-on-write mount, and gets its base at once. */
#ifndef ESQ_AGENT_COW_WATCH_H
#define ESQ_AGENT_COW_WATCH_H

#include <stdbool.h>

/* Call before the guest can change anything in it. Sets errno. */
bool watch_mount(const char *key, bool is_of_version_1);

/* Whether watch_catch_up has anything to wait for. Never waits. */
bool watch_has_news(void);

/* Returns once each change so far has its base. That takes a reply from the host. */
void watch_catch_up(void);

#endif
