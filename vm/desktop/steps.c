#include "vm/desktop/steps.h"

#include "mux/input.h"

/* Linux's numbers, whatever the host is. */
enum {
	EVENT_SYNC = 0,
	EVENT_KEY = 1,
	EVENT_RELATIVE = 2,
	EVENT_ABSOLUTE = 3,
	CODE_X = 0,
	CODE_Y = 1,
	CODE_WHEEL = 8,
	CODE_FIRST_BUTTON = 0x110,
};

/* To the four events of a lock key, Linux adds two for its light. */
#define MAX_UNSETTLED (INPUT_QUEUE_EVENTS * 4 / 6)

/* libinput takes quicker clicks for a bouncing switch. */
#define CLICK_GAP_MS 50

/* Toolkits start a drag only after some motion with the button down. */
#define DRAG_STOPS 10
#define DRAG_GAP_MS 20

static void add(struct steps *steps, struct input_step step)
{
	buf_add(&steps->list, &step, sizeof(step));
	steps->unsettled += step.kind == STEP_KEYBOARD || step.kind == STEP_POINTER;
}

/* Readers get events only once a sync follows them. */
static void report(struct steps *steps, struct input_step step)
{
	add(steps, step);
	add(steps, (struct input_step){ step.kind, EVENT_SYNC });
}

static void pause_for(struct steps *steps, int32_t ms)
{
	add(steps, (struct input_step){ STEP_PAUSE, .value = ms });
}

void steps_settle(struct steps *steps)
{
	if (steps->unsettled)
		add(steps, (struct input_step){ STEP_SETTLE });
	steps->unsettled = 0;
}

static void make_room(struct steps *steps, size_t events)
{
	if (steps->unsettled + events > MAX_UNSETTLED)
		steps_settle(steps);
}

void steps_keys(struct steps *steps, const struct chord *chord, bool down)
{
	for (size_t i = 0; i < chord->count; i++) {
		uint16_t code = chord->codes[down ? i : chord->count - 1 - i];

		report(steps, (struct input_step){ STEP_KEYBOARD, EVENT_KEY, code, down });
	}
}

void steps_tap(struct steps *steps, const struct chord *chord)
{
	make_room(steps, 4 * chord->count);
	steps_keys(steps, chord, true);
	steps_keys(steps, chord, false);
}

/* The middle of the pixel, so that no rounding in the guest leaves it. */
static int32_t tablet_position(unsigned pixel, unsigned side)
{
	return (int32_t)((2 * pixel + 1) * (TABLET_UNITS / 2) / side);
}

static void place(struct steps *steps, struct point at, int32_t offset)
{
	int32_t x = tablet_position(at.x, steps->screen.width) + offset;
	int32_t y = tablet_position(at.y, steps->screen.height) + offset;

	add(steps, (struct input_step){ STEP_POINTER, EVENT_ABSOLUTE, CODE_X, x });
	report(steps, (struct input_step){ STEP_POINTER, EVENT_ABSOLUTE, CODE_Y, y });
}

void steps_move(struct steps *steps, struct point to)
{
	/* Linux drops a repeated position, though a program may have moved the pointer since. */
	place(steps, to, 1);
	place(steps, to, 0);
	steps_settle(steps);
}

void steps_button(struct steps *steps, enum button button, bool down)
{
	uint16_t code = (uint16_t)(CODE_FIRST_BUTTON + button);

	report(steps, (struct input_step){ STEP_POINTER, EVENT_KEY, code, down });
}

static void turn_wheel(struct steps *steps, int32_t notch)
{
	make_room(steps, 2);
	report(steps, (struct input_step){ STEP_POINTER, EVENT_RELATIVE, CODE_WHEEL, notch });
}

void steps_click(struct steps *steps, enum button button, unsigned count)
{
	for (unsigned i = 0; i < count; i++) {
		if (button >= BUTTON_WHEEL_UP) {
			turn_wheel(steps, button == BUTTON_WHEEL_UP ? 1 : -1);
			continue;
		}
		if (i)
			pause_for(steps, CLICK_GAP_MS);
		make_room(steps, 4);
		steps_button(steps, button, true);
		steps_button(steps, button, false);
	}
}

static unsigned part_way(unsigned from, unsigned to, unsigned stop)
{
	return (from * (DRAG_STOPS - stop) + to * stop) / DRAG_STOPS;
}

void steps_drag(struct steps *steps, enum button button, struct point from, struct point to)
{
	steps_button(steps, button, true);
	steps_settle(steps);
	for (unsigned stop = 1; stop <= DRAG_STOPS; stop++) {
		const struct point next = { part_way(from.x, to.x, stop),
					    part_way(from.y, to.y, stop) };

		steps_move(steps, next);
		pause_for(steps, DRAG_GAP_MS);
	}
	steps_button(steps, button, false);
}

void steps_release(struct steps *steps)
{
	buf_release(&steps->list);
}
