/* What the agent's "input" task reads from stdin: steps, little-endian as both CPUs are. */
#ifndef ESQ_MUX_INPUT_H
#define ESQ_MUX_INPUT_H

#include <stdint.h>

/* Events gather until a step of another kind, and then reach the device in one write. */
enum input_step_kind {
	STEP_KEYBOARD,
	STEP_POINTER,
	STEP_PAUSE, /* for value milliseconds */
	STEP_SETTLE, /* until the programs that hold the devices have read all events */
};

struct input_step {
	uint8_t kind;
	uint8_t type; /* these three as in Linux's struct input_event */
	uint16_t code;
	int32_t value;
};

/* What the "pointer-position" task writes. Each side of the screen is TABLET_UNITS long. */
#define TABLET_UNITS 32768
struct tablet_position {
	int32_t x, y;
};

/* Linux queues this many events for each reader, and drops them all when one more comes. */
#define INPUT_QUEUE_EVENTS 63

#endif
