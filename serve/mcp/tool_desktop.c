/* The tools that see the screen and use the keyboard and the pointer. */
#include "serve/mcp/tool.h"
#include "util/text.h"
#include "vm/desktop/actions.h"

#define PREFIX "desktop_"

/* clang-format off */
#define PIXEL(name, required, help) { name, ARGUMENT_INDEX, required, help, SCREEN_MAX_SIDE - 1 }
#define POINT(required) \
	PIXEL("x", required, "Pixels from the left"), PIXEL("y", required, "Pixels from the top")
#define BUTTON { "button", ARGUMENT_NAME, false, "left (default), middle or right" }
#define HOLD { "hold", ARGUMENT_NAME, false, "Keys to hold meanwhile, such as ctrl+shift" }
/* clang-format on */

static bool say_size(struct tool_call *call, const cJSON *screen)
{
	return screen && tool_say(call, "The screen is %.0fx%.0f pixels",
				  cJSON_GetNumberValue(json_get(screen, "width")),
				  cJSON_GetNumberValue(json_get(screen, "height")));
}

static bool take_screenshot(struct tool_call *call, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *screen =
		client_request(call->client, "GET", DESKTOP_ROUTE "screenshot", NULL, err);

	if (!screen)
		return false;

	cJSON *block = json_add_object(call->content, NULL);

	json_add_string(block, "type", "image");
	json_add_string(block, "mimeType", "image/png");
	json_add_string(block, "data", json_string(json_get(screen, "png")));
	return say_size(call, screen);
}

static bool measure(struct tool_call *call, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *screen =
		client_request(call->client, "GET", DESKTOP_ROUTE "size", NULL, err);

	return say_size(call, screen);
}

/* Each tool has the name and the fields of its action. */
static bool act(struct tool_call *call, struct err *err)
{
	AUTO(free) char *path = xasprintf(DESKTOP_ROUTE "%s", skip_prefix(call->name, PREFIX));
	AUTO(cJSON_Delete) cJSON *none = cJSON_CreateObject();
	AUTO(cJSON_Delete) cJSON *reply = client_request(
		call->client, "POST", path, call->arguments ? call->arguments : none, err);

	return reply && tool_say(call, "Done. The screen may take a moment to show the effect");
}

const struct tool tool_desktop_screenshot = {
	.name = PREFIX "screenshot",
	.title = "See the VM's screen",
	.description = "Returns the screen at full size. The other desktop tools take its pixels.",
	.arguments = (const struct tool_argument[]){ { 0 } },
	.read_only = true,
	.needs_display = true,
	.run = take_screenshot,
};

const struct tool tool_desktop_size = {
	.name = PREFIX "size",
	.title = "Measure the VM's screen",
	.description = "Returns the screen's width and height in pixels.",
	.arguments = (const struct tool_argument[]){ { 0 } },
	.read_only = true,
	.needs_display = true,
	.run = measure,
};

/* Like a command, a key or a click can do anything that the guest can. */
#define ACTION_TOOL(action, title_text, description_text, ...) \
	const struct tool tool_desktop_##action = { \
		.name = PREFIX #action, \
		.title = (title_text), \
		.description = (description_text), \
		.arguments = (const struct tool_argument[]){ __VA_ARGS__, { 0 } }, \
		.destructive = true, \
		.open_world = true, \
		.needs_display = true, \
		.run = act, \
	}

ACTION_TOOL(type, "Type on the VM's keyboard",
	    "Types into the window that has the focus. A newline presses Enter. Text with a "
	    "character that a US keyboard lacks is refused, and none of it is typed.",
	    { "text", ARGUMENT_NAME, true, "ASCII text" });

ACTION_TOOL(key, "Press keys in the VM",
	    "Presses keys together, such as ctrl+l. Names: any character, ctrl, shift, alt, super, "
	    "enter, tab, esc, space, backspace, delete, up, down, left, right, home, end, pgup, "
	    "pgdn, f1 to f12.",
	    { "keys", ARGUMENT_NAME, true, "Names joined by +; a space starts the next press" });

ACTION_TOOL(move, "Move the VM's pointer", "Moves the pointer without clicking.", POINT(true));

ACTION_TOOL(click, "Click in the VM", "Clicks at a pixel, or else where the pointer is.",
	    POINT(false), BUTTON,
	    { "count", ARGUMENT_COUNT, false, "2 for a double click", ACTION_MAX_COUNT }, HOLD);

ACTION_TOOL(drag, "Drag in the VM", "Presses a button at x, y and lets go at x2, y2.", POINT(true),
	    PIXEL("x2", true, "The end's x"), PIXEL("y2", true, "The end's y"), BUTTON, HOLD);

ACTION_TOOL(scroll, "Scroll in the VM", "Turns the wheel at a pixel, or else where the pointer is.",
	    { "direction", ARGUMENT_NAME, true, "up or down" }, POINT(false),
	    { "count", ARGUMENT_COUNT, false, "Notches (default 3)", ACTION_MAX_COUNT }, HOLD);
