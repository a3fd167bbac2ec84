#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <strings.h>
#include <sys/stat.h>

#include "cmd/cli/command.h"
#include "cmd/cli/output.h"
#include "serve/http/allowed_users.h"
#include "serve/web/viewer.h"
#include "util/files.h"
#include "util/report.h"
#include "util/text.h"
#include "vm/desktop/actions.h"

/* The last `count` operands are the command's own, and one before them is NAME. */
static struct client *find_sandbox(const struct args *args, size_t count, struct err *err)
{
	return client_require(args->operand_count > count ? args->operands[0] : NULL, err);
}

static const char *const *last_operands(const struct args *args, size_t count)
{
	return args->operands + args->operand_count - count;
}

static cJSON *get(const struct args *args, size_t count, const char *path, struct err *err)
{
	AUTO(client_free) struct client *client = find_sandbox(args, count, err);

	return client ? client_request(client, "GET", path, NULL, err) : NULL;
}

static int size_run(const struct args *args, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *size = get(args, 0, DESKTOP_ROUTE "size", err);

	if (size && args_flag(args, "json"))
		print_json(size);
	else if (size)
		printf("%.0fx%.0f\n", cJSON_GetNumberValue(json_get(size, "width")),
		       cJSON_GetNumberValue(json_get(size, "height")));
	return status_of(size);
}

static int position_run(const struct args *args, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *point = get(args, 0, DESKTOP_ROUTE "position", err);

	if (point && args_flag(args, "json"))
		print_json(point);
	else if (point)
		printf("%d %d\n", (int)number_of(point, "x"), (int)number_of(point, "y"));
	return status_of(point);
}

static bool write_picture(const char *path, const struct buf *png, struct err *err)
{
	struct stat st;

	if (streq(path, "-"))
		return write_all(STDOUT_FILENO, png->data, png->len) ||
		       err_sys(err, errno, "cannot write to stdout");

	/* The rename would replace a device or a pipe. */
	if (stat(path, &st) == 0 && !S_ISREG(st.st_mode))
		return err_set(err, ERR_INVALID, "cannot write %s: it is not a regular file", path);
	return write_file_atomic(path, png->data, png->len, 0644, err);
}

static bool check_picture_path(const struct args *args, const char *path, struct err *err)
{
	const char *dot = strrchr(path, '.');

	if (streq(path, "-"))
		return !(args_flag(args, "json") || isatty(STDOUT_FILENO)) ||
		       err_set(err, ERR_USAGE, "- needs stdout redirected, and no --json");
	if (dot && strcasecmp(dot, ".png") == 0)
		return true;
	err_set(err, ERR_USAGE, "the file's name must end in .png, and '%s' does not", path);
	return err_hint(err, "name the file last, or give - for stdout");
}

static int screenshot_run(const struct args *args, struct err *err)
{
	const char *path = *last_operands(args, 1);

	if (!check_picture_path(args, path, err))
		return -1;

	AUTO(cJSON_Delete) cJSON *screen = get(args, 1, DESKTOP_ROUTE "screenshot", err);
	AUTO(buf_release) struct buf png = { 0 };
	const char *encoded = json_string(json_get(screen, "png"));

	if (!screen)
		return -1;
	if (!encoded || !base64_decode(&png, encoded, strlen(encoded)))
		return status_of(err_set(err, ERR_FAILED, "the sandbox sent no picture"));
	if (!write_picture(path, &png, err))
		return -1;
	cJSON_DeleteItemFromObjectCaseSensitive(screen, "png");
	json_add_string(screen, "path", path);
	if (args_flag(args, "json"))
		print_json(screen);
	return 0;
}

static bool add_operand(cJSON *fields, const char *key, const char *text, struct err *err)
{
	uint64_t pixel;

	if (!strchr("xy", *key))
		return json_add_string(fields, key, text);
	if (parse_uint(text, 0, UINT32_MAX, &pixel))
		return json_add_int(fields, key, (int64_t)pixel);
	return err_set(err, ERR_USAGE, "a position is a whole number of pixels, not '%s'", text);
}

static bool add_options(cJSON *fields, const struct args *args, struct err *err)
{
	uint64_t count = args_flag(args, "double") ? 2 : 0;

	for (const char *const *name = STRINGS("button", "hold"); *name; name++)
		if (args_value(args, *name))
			json_add_string(fields, *name, args_value(args, *name));
	if (!args_uint(args, "count", 1, ACTION_MAX_COUNT, &count, err))
		return false;
	if (count)
		json_add_int(fields, "count", (int64_t)count);
	return true;
}

/* Posts the action of the command's name. The keys are the fields that its operands fill. */
static int act(const struct args *args, const char *const *keys, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *fields = cJSON_CreateObject();
	size_t count = 0;

	while (keys[count])
		count++;
	for (size_t i = 0; i < count; i++)
		if (!add_operand(fields, keys[i], last_operands(args, count)[i], err))
			return -1;
	if (!add_options(fields, args, err))
		return -1;

	AUTO(client_free) struct client *client = find_sandbox(args, count, err);
	AUTO(free) char *path = xasprintf(DESKTOP_ROUTE "%s", args->command->name);
	AUTO(cJSON_Delete) cJSON *reply =
		client ? client_request(client, "POST", path, fields, err) : NULL;

	return status_of(reply);
}

static int type_run(const struct args *args, struct err *err)
{
	return act(args, STRINGS("text"), err);
}

static int key_run(const struct args *args, struct err *err)
{
	return act(args, STRINGS("keys"), err);
}

static int move_run(const struct args *args, struct err *err)
{
	return act(args, STRINGS("x", "y"), err);
}

static int click_run(const struct args *args, struct err *err)
{
	return act(args, args->operand_count < 2 ? STRINGS(NULL) : STRINGS("x", "y"), err);
}

static int drag_run(const struct args *args, struct err *err)
{
	return act(args, STRINGS("x", "y", "x2", "y2"), err);
}

static int scroll_run(const struct args *args, struct err *err)
{
	return act(args,
		   args->operand_count < 3 ? STRINGS("direction") : STRINGS("direction", "x", "y"),
		   err);
}

static void announce(const struct args *args, const char *url)
{
	AUTO(cJSON_Delete) cJSON *line = cJSON_CreateObject();

	json_add_string(line, "url", url);
	if (args_flag(args, "json")) {
		print_json(line);
		return;
	}
	puts(url);
	fflush(stdout);
	report_note("open that address in a browser and keep it to yourself; Ctrl-C ends the view");
}

/* It starts no browser, since any user could read the key in that command line. */
static int view_run(const struct args *args, struct err *err)
{
	uint64_t port = 0;

	if (!args_uint(args, "port", 0, UINT16_MAX, &port, err) ||
	    !allowed_users_set(args_values(args, "allow-user"), err))
		return -1;

	AUTO(client_free) struct client *client = find_sandbox(args, 0, err);
	AUTO(cJSON_Delete) cJSON *size =
		client ? client_request(client, "GET", DESKTOP_ROUTE "size", NULL, err) : NULL;
	sigset_t endings, before;

	if (!size)
		return -1;
	sigemptyset(&endings);
	sigaddset(&endings, SIGINT);
	sigaddset(&endings, SIGTERM);
	pthread_sigmask(SIG_BLOCK, &endings, &before);

	AUTO(viewer_close) struct viewer *viewer = viewer_open(client, (uint16_t)port, err);

	if (viewer) {
		announce(args, viewer_url(viewer));
		sigwait(&endings, &(int){ 0 });
	}

	/* A second signal does not wait for a long paste. */
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return status_of(viewer);
}

/* clang-format off */
#define HOLD_OPTION { "hold", 0, "KEYS", "Hold these keys meanwhile, such as ctrl+shift" }
/* clang-format on */

static const struct opt json_option[] = {
	JSON_OPTION,
	{ 0 },
};

static const struct command screenshot_command = {
	.name = "screenshot",
	.operands = "[NAME] FILE.png",
	.min_operands = 1,
	.max_operands = 2,
	.complete = COMPLETE_FILE,
	.summary = "Save the screen as a PNG file, or with - to stdout",
	.options = json_option,
	.run = screenshot_run,
};

static const struct command size_command = {
	.name = "size",
	.operands = "[NAME]",
	.max_operands = 1,
	.summary = "Print the screen's width and height in pixels",
	.options = json_option,
	.run = size_run,
};

static const struct command position_command = {
	.name = "position",
	.operands = "[NAME]",
	.max_operands = 1,
	.summary = "Print the pixel that the pointer was last moved to",
	.options = json_option,
	.run = position_run,
};

static const struct command type_command = {
	.name = "type",
	.operands = "[NAME] TEXT",
	.min_operands = 1,
	.max_operands = 2,
	.summary = "Type text",
	.description = "A newline presses Enter. If a US keyboard lacks any of the characters, "
		       "none is\ntyped. Put -- before text that starts with a dash.",
	.run = type_run,
};

static const struct command key_command = {
	.name = "key",
	.operands = "[NAME] KEYS",
	.min_operands = 1,
	.max_operands = 2,
	.summary = "Press keys together, such as ctrl+l",
	.description =
		"A space starts the next press, as in 'ctrl+a ctrl+c'. A key is a character, or:\n"
		"  ctrl shift alt super ret tab esc spc backspace delete insert\n"
		"  up down left right home end pgup pgdn f1 ... f12\n"
		"Quicksand's other names, such as kp_enter and bracket_left, work too.",
	.run = key_run,
};

static const struct command move_command = {
	.name = "move",
	.operands = "[NAME] X Y",
	.min_operands = 2,
	.max_operands = 3,
	.summary = "Move the pointer to a pixel; 0 0 is the top left",
	.run = move_run,
};

static const struct command click_command = {
	.name = "click",
	.operands = "[NAME] [X Y]",
	.max_operands = 3,
	.summary = "Click at a pixel, or where the pointer is",
	.options =
		(const struct opt[]){
			{ "button", 0, "BUTTON",
			  "left (default), middle, right, wheel-up or wheel-down",
			  .choices = "left middle right wheel-up wheel-down" },
			{ "double", 0, NULL, "Click twice" },
			{ "count", 0, "N", "Click N times" },
			HOLD_OPTION,
			{ 0 },
		},
	.run = click_run,
};

static const struct command drag_command = {
	.name = "drag",
	.operands = "[NAME] X Y X2 Y2",
	.min_operands = 4,
	.max_operands = 5,
	.summary = "Drag from one pixel to another",
	.options =
		(const struct opt[]){
			{ "button", 0, "BUTTON", "left (default), middle or right",
			  .choices = "left middle right" },
			HOLD_OPTION,
			{ 0 },
		},
	.run = drag_run,
};

static const struct command scroll_command = {
	.name = "scroll",
	.operands = "[NAME] up|down [X Y]",
	.min_operands = 1,
	.max_operands = 4,
	.choices = "up down",
	.summary = "Turn the wheel at a pixel, or where the pointer is",
	.options =
		(const struct opt[]){
			{ "count", 0, "N", "Turn it N notches (default 3)" },
			HOLD_OPTION,
			{ 0 },
		},
	.run = scroll_run,
};

static const struct command view_command = {
	.name = "view",
	.operands = "[NAME]",
	.max_operands = 1,
	.summary = "Show the live screen in a browser, with mouse and keyboard",
	.description = "Prints the page's address, and serves it until Ctrl-C. The address holds a "
		       "secret\nkey, without which nobody sees anything.",
	.options =
		(const struct opt[]){
			{ "port", 0, "N",
			  "Listen on this port of 127.0.0.1 (default: any free one)" },
			ALLOW_USER_OPTION,
			JSON_OPTION,
			{ 0 },
		},
	.run = view_run,
};

const struct command cmd_desktop = {
	.name = "desktop",
	.summary = "See a sandbox's screen, and use its keyboard and mouse",
	.description = "The sandbox must have been made with --display.",
	.subcommands =
		(const struct command *const[]){ &screenshot_command, &size_command,
						 &position_command, &type_command, &key_command,
						 &move_command, &click_command, &drag_command,
						 &scroll_command, &view_command, NULL },
};
