#include "vm/desktop/actions.h"

#include "util/text.h"

#define DEFAULT_NOTCHES 3

static const char *const button_names[] = {
	[BUTTON_LEFT] = "left",
	[BUTTON_RIGHT] = "right",
	[BUTTON_MIDDLE] = "middle",
	[BUTTON_WHEEL_UP] = "wheel-up",
	[BUTTON_WHEEL_DOWN] = "wheel-down",
};

/* Null is the same as absent. */
static const cJSON *field(const cJSON *fields, const char *key)
{
	const cJSON *value = json_get(fields, key);

	return cJSON_IsNull(value) ? NULL : value;
}

static const char *read_text(const cJSON *fields, const char *key, struct err *err)
{
	const char *text = json_string(field(fields, key));

	if (text && strlen(text) <= ACTION_MAX_TEXT)
		return text;
	err_set(err, ERR_INVALID, "'%s' must be a string of at most %d bytes, with no NUL", key,
		ACTION_MAX_TEXT);
	return NULL;
}

static bool refuse_character(const char *text, const char *at, struct err *err)
{
	AUTO(buf_release) struct buf shown = { 0 };
	size_t len = 1;

	while (utf8_is_continuation(at[len]))
		len++;
	text_add_printable(&shown, at, len);
	err_set(err, ERR_INVALID, "cannot type '%s', character %zu: a US keyboard has no such key",
		shown.data, (size_t)(at - text) + 1);
	return err_hint(err, "nothing was typed; give other text to the guest as a file");
}

static bool plan_type(const cJSON *fields, struct steps *steps, struct err *err)
{
	const char *text = read_text(fields, "text", err);
	struct chord chord;

	for (const char *at = text; at && *at; at++) {
		if (skip_prefix(at, "\r\n"))
			continue;
		if (!chord_for_character(*at, &chord))
			return refuse_character(text, at, err);
		steps_tap(steps, &chord);
	}
	return text;
}

static bool plan_key(const cJSON *fields, struct steps *steps, struct err *err)
{
	const char *at = read_text(fields, "keys", err);

	if (!at)
		return false;
	at += strspn(at, " ");
	do {
		AUTO(free) char *word = xstrndup(at, strcspn(at, " "));
		struct chord chord;

		if (!chord_parse(word, &chord, err))
			return false;
		steps_tap(steps, &chord);
		at += strlen(word);
		at += strspn(at, " ");
	} while (*at);
	return true;
}

static bool read_coordinate(const cJSON *fields, const char *key, unsigned side, unsigned *pixel,
			    struct err *err)
{
	int64_t number = 0;
	bool valid = json_int(field(fields, key), 0, (int64_t)side - 1, &number);

	*pixel = (unsigned)number;
	return valid || err_set(err, ERR_INVALID,
				"'%s' must be a pixel of the screen, from 0 to %u", key, side - 1);
}

bool action_needs_screen(const cJSON *fields)
{
	return field(fields, "x") || field(fields, "y");
}

static bool move_to_start(const cJSON *fields, struct steps *steps, struct point *start,
			  struct err *err)
{
	if (!action_needs_screen(fields))
		return err_set(err, ERR_INVALID, "'x' and 'y' are required");
	if (!read_coordinate(fields, "x", steps->screen.width, &start->x, err) ||
	    !read_coordinate(fields, "y", steps->screen.height, &start->y, err))
		return false;
	steps_move(steps, *start);
	return true;
}

static bool plan_move(const cJSON *fields, struct steps *steps, struct err *err)
{
	return move_to_start(fields, steps, &(struct point){ 0 }, err);
}

static bool move_if_asked(const cJSON *fields, struct steps *steps, struct err *err)
{
	return !action_needs_screen(fields) || plan_move(fields, steps, err);
}

static bool read_button(const cJSON *fields, enum button last, enum button *button, struct err *err)
{
	const cJSON *value = field(fields, "button");
	const char *name = value ? json_string(value) : button_names[BUTTON_LEFT];

	for (*button = BUTTON_LEFT; name && *button <= last; (*button)++)
		if (streq(name, button_names[*button]))
			return true;
	return err_set(err, ERR_INVALID, "'button' must be left, middle%s",
		       last == BUTTON_MIDDLE ? " or right" : ", right, wheel-up or wheel-down");
}

static bool click(const cJSON *fields, struct steps *steps, enum button button, int64_t count,
		  struct err *err)
{
	const cJSON *given = field(fields, "count");

	if (given && !json_int(given, 1, ACTION_MAX_COUNT, &count))
		return err_set(err, ERR_INVALID, "'count' must be from 1 to %d", ACTION_MAX_COUNT);
	if (!move_if_asked(fields, steps, err))
		return false;
	steps_click(steps, button, (unsigned)count);
	return true;
}

static bool plan_click(const cJSON *fields, struct steps *steps, struct err *err)
{
	enum button button;

	return read_button(fields, BUTTON_WHEEL_DOWN, &button, err) &&
	       click(fields, steps, button, 1, err);
}

static bool plan_scroll(const cJSON *fields, struct steps *steps, struct err *err)
{
	const char *direction = json_string(field(fields, "direction"));

	if (!direction || (!streq(direction, "up") && !streq(direction, "down")))
		return err_set(err, ERR_INVALID, "'direction' must be up or down");
	return click(fields, steps, streq(direction, "up") ? BUTTON_WHEEL_UP : BUTTON_WHEEL_DOWN,
		     DEFAULT_NOTCHES, err);
}

static bool plan_drag(const cJSON *fields, struct steps *steps, struct err *err)
{
	struct point from = { 0 }, to = { 0 };
	enum button button;

	if (!read_button(fields, BUTTON_MIDDLE, &button, err) ||
	    !move_to_start(fields, steps, &from, err) ||
	    !read_coordinate(fields, "x2", steps->screen.width, &to.x, err) ||
	    !read_coordinate(fields, "y2", steps->screen.height, &to.y, err))
		return false;
	steps_drag(steps, button, from, to);
	return true;
}

static bool plan_button(const cJSON *fields, struct steps *steps, struct err *err)
{
	const cJSON *down = field(fields, "down");
	enum button button;

	if (!cJSON_IsBool(down))
		return err_set(err, ERR_INVALID, "'down' must be true or false");
	if (!read_button(fields, BUTTON_MIDDLE, &button, err) || !move_if_asked(fields, steps, err))
		return false;
	steps_button(steps, button, cJSON_IsTrue(down));
	return true;
}

struct action {
	const char *name;
	bool (*plan)(const cJSON *fields, struct steps *steps, struct err *err);
	const char *fields[7];
};

static const struct action actions[] = {
	{ "type", plan_type, { "text" } },
	{ "key", plan_key, { "keys" } },
	{ "move", plan_move, { "x", "y" } },
	{ "click", plan_click, { "x", "y", "button", "count", "hold" } },
	{ "scroll", plan_scroll, { "x", "y", "direction", "count", "hold" } },
	{ "drag", plan_drag, { "x", "y", "x2", "y2", "button", "hold" } },
	{ "button", plan_button, { "x", "y", "button", "down", "hold" } },
};

static bool read_modifiers(const cJSON *fields, struct chord *modifiers, struct err *err)
{
	if (!field(fields, "hold"))
		return true;

	const char *text = read_text(fields, "hold", err);

	return text && chord_parse(text, modifiers, err);
}

static bool plan(const struct action *action, const cJSON *fields, struct steps *steps,
		 struct err *err)
{
	const char *unknown = json_unknown_key(fields, action->fields);
	struct chord modifiers = { 0 };

	if (unknown)
		return err_set(err, ERR_INVALID, "%s has no field '%.40s'", action->name, unknown);
	if (!read_modifiers(fields, &modifiers, err))
		return false;
	steps_keys(steps, &modifiers, true);
	steps_settle(steps);
	if (!action->plan(fields, steps, err))
		return false;
	steps_settle(steps);
	steps_keys(steps, &modifiers, false);
	steps_settle(steps);
	return true;
}

bool action_plan(const char *name, const cJSON *fields, struct steps *steps, struct err *err)
{
	for (size_t i = 0; i < ARRAY_SIZE(actions); i++)
		if (streq(name, actions[i].name))
			return plan(&actions[i], fields, steps, err);
	return err_set(err, ERR_NOT_FOUND, "there is no such desktop action");
}
