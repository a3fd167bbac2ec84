/* Turns what hands do into the steps of the agent's input task (mux/input.h). Nothing here fails.
 */
#ifndef ESQ_VM_DESKTOP_STEPS_H
#define ESQ_VM_DESKTOP_STEPS_H

#include "vm/desktop/keys.h"
#include "vm/desktop/screen.h"

enum button {
	BUTTON_LEFT,
	BUTTON_RIGHT,
	BUTTON_MIDDLE,
	BUTTON_WHEEL_UP,
	BUTTON_WHEEL_DOWN,
};

struct point {
	unsigned x, y;
};

struct steps {
	struct screen_size screen; /* needed only to move */
	struct buf list; /* of struct input_step */
	size_t unsettled; /* events that the guest's programs may not have read */
};

/* Waits for the guest's programs to read what came before. */
void steps_settle(struct steps *steps);

void steps_keys(struct steps *steps, const struct chord *chord, bool down);

/* Down and up in one write, so that a slow guest never takes a key for held and repeats it. */
void steps_tap(struct steps *steps, const struct chord *chord);

void steps_move(struct steps *steps, struct point to);

/* Not for the wheel. */
void steps_button(struct steps *steps, enum button button, bool down);

/* For the wheel, a click is a notch. */
void steps_click(struct steps *steps, enum button button, unsigned count);

/* The pointer is at from already. */
void steps_drag(struct steps *steps, enum button button, struct point from, struct point to);

void steps_release(struct steps *steps);
#define auto_steps_release steps_release

#endif
