/* When the gateway must next look at its sandboxes' lifetimes. Times are Unix milliseconds. */
#ifndef ESQ_SERVE_GATEWAY_ALARM_H
#define ESQ_SERVE_GATEWAY_ALARM_H

#include <stdbool.h>
#include <stdint.h>

/* Brings it forward, if that time is sooner. Any thread may call. */
void alarm_set(int64_t due);

/* True once for each time that it has come. */
bool alarm_take(int64_t now);

#endif
