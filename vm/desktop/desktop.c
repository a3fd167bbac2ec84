#include "vm/desktop/desktop.h"

#include <poll.h>
#include <string.h>

#include "mux/input.h"
#include "util/os.h"
#include "vm/desktop/actions.h"
#include "vm/guest/run.h"
#include "vm/vm_private.h"

/* About a second of typing. Every pointer action is shorter, so none stops with a button down. */
#define STEPS_PER_TASK 1024

bool desktop_exists(struct vm *vm)
{
	pthread_rwlock_rdlock(&vm->machine_lock);
	bool exists = vm->machine->has_display;
	pthread_rwlock_unlock(&vm->machine_lock);
	return exists;
}

static bool require_display(struct vm *vm, struct err *err)
{
	if (desktop_exists(vm))
		return true;
	err_set(err, ERR_CONFLICT, "the sandbox has no display");
	return err_hint(err, "give --display to the command that makes it, such as esq create");
}

bool desktop_capture(struct vm *vm, struct screen *screen, struct err *err)
{
	if (!require_display(vm, err))
		return false;
	pthread_mutex_lock(&vm->history_lock);
	bool dumped = machine_read_output(vm->machine, "screendump", cJSON_CreateObject(),
					  SCREEN_MAX_PPM, &screen->pixels, err);
	pthread_mutex_unlock(&vm->history_lock);
	return dumped ? screen_parse_ppm(screen, err) : err_wrap(err, "cannot read the screen");
}

static unsigned pixel_at(int32_t units, unsigned side)
{
	return (unsigned)MIN(MAX(units, 0), TABLET_UNITS - 1) * side / TABLET_UNITS;
}

bool desktop_find_pointer(struct vm *vm, struct point *point, struct err *err)
{
	AUTO(screen_release) struct screen screen = { 0 };
	AUTO(buf_release) struct buf answer = { 0 };
	struct tablet_position at;

	if (!desktop_capture(vm, &screen, err))
		return false;
	if (!vm_task(vm, STRINGS("pointer-position"), NULL, 0, &answer, err))
		return err_wrap(err, "cannot find the pointer");
	if (answer.len != sizeof(at))
		return err_set(err, ERR_FAILED, "the guest sent no position for the pointer");
	memcpy(&at, answer.data, sizeof(at));
	*point = (struct point){ pixel_at(at.x, screen.size.width),
				 pixel_at(at.y, screen.size.height) };
	return true;
}

/* The steps end settled, and so does each part. */
static size_t next_part(const struct input_step *steps, size_t count)
{
	size_t len = MIN(count, STEPS_PER_TASK);

	while (steps[len - 1].kind != STEP_SETTLE)
		len++;
	return len;
}

static bool play(struct vm *vm, const struct buf *list, int cancel_fd, int client, struct err *err)
{
	const struct process_spec task = task_spec(STRINGS("input"), true);
	const struct input_step *steps = (const void *)list->data;
	struct pollfd alarms[] = { { cancel_fd, POLLIN }, { client, os_poll_hangup } };

	for (size_t left = list->len / sizeof(*steps), len; left; steps += len, left -= len) {
		len = next_part(steps, left);

		const struct run_io io = { steps, len * sizeof(*steps), .cancel_fd = &cancel_fd };

		if (os_poll(alarms, ARRAY_SIZE(alarms), 0) > 0)
			return err_set(err, ERR_CONFLICT, "the input was cut short");
		if (!task_run_with(vm_spawn(vm, &task, err), io, err))
			return err_wrap(err, "the input was cut short");
	}
	return true;
}

bool desktop_act(struct vm *vm, const char *action, const cJSON *fields, int cancel_fd, int client,
		 struct err *err)
{
	static pthread_mutex_t hands = PTHREAD_MUTEX_INITIALIZER;
	AUTO(screen_release) struct screen screen = { 0 };
	AUTO(steps_release) struct steps steps = { 0 };

	if (!require_display(vm, err) ||
	    (action_needs_screen(fields) && !desktop_capture(vm, &screen, err)))
		return false;
	steps.screen = screen.size;
	screen_release(&screen);
	if (!action_plan(action, fields, &steps, err))
		return false;
	pthread_mutex_lock(&hands);
	bool played = play(vm, &steps.list, cancel_fd, client, err);
	pthread_mutex_unlock(&hands);
	return played;
}
