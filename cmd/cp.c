#include <inttypes.h>

#include "cmd/cli/output.h"
#include "cmd/options/mounts.h"
#include "sandbox/client.h"
#include "util/files.h"
#include "util/report.h"
#include "util/text.h"

/* The colon of [NAME]:PATH, or NULL for a host path. */
static const char *guest_colon(const char *operand)
{
	const char *mark = operand + strcspn(operand, ":/");

	return *mark == ':' ? mark : NULL;
}

/* Unlike path_absolute it keeps a final slash or dot, which change what is copied where. */
static char *from_current_directory(const char *path, struct err *err)
{
	if (*path == '/')
		return xstrdup(path);

	AUTO(free) char *current = path_absolute(".", err);

	return current ? xasprintf("%s/%s", current, path) : NULL;
}

static void print_result(const struct args *args, const cJSON *reply)
{
	int64_t skipped = 0;

	if (json_int(json_get(reply, "skipped"), 1, JSON_MAX_INT, &skipped))
		report_warning("left out %" PRId64 " special %s (devices, FIFOs or sockets)",
			       skipped, skipped == 1 ? "file" : "files");
	if (args_flag(args, "json"))
		print_json(reply);
}

static int cp_run(const struct args *args, struct err *err)
{
	bool to_guest = guest_colon(args->operands[1]);
	const char *in_guest = args->operands[to_guest], *on_host = args->operands[!to_guest];
	const char *colon = guest_colon(in_guest);

	if (!colon || guest_colon(on_host) || !*on_host) {
		err_set(err, ERR_USAGE, "give one path on the host and one in the sandbox");
		return status_of(err_hint(err, "write the sandbox's as :PATH or NAME:PATH, and a "
					       "host path with a colon as ./PATH"));
	}

	AUTO(cJSON_Delete) cJSON *body = cJSON_CreateObject();
	AUTO(free) char *name = xstrndup(in_guest, (size_t)(colon - in_guest));
	AUTO(free) char *host_path = from_current_directory(on_host, err);

	json_add_string(body, "to", to_guest ? "guest" : "host");
	if (!host_path || !add_path_field(body, "hostPath", host_path, err) ||
	    !add_path_field(body, "guestPath", colon + 1, err))
		return -1;

	AUTO(client_free) struct client *client = client_require(*name ? name : NULL, err);
	AUTO(cJSON_Delete) cJSON *reply =
		client ? client_request(client, "POST", "/esq/v1/copy", body, err) : NULL;

	if (reply)
		print_result(args, reply);
	return status_of(reply);
}

const struct command cmd_cp = {
	.name = "cp",
	.operands = "SOURCE DESTINATION",
	.min_operands = 2,
	.max_operands = 2,
	.complete = COMPLETE_FILE,
	.summary = "Copy a file or a tree to or from a running sandbox",
	.description =
		"Write the path in the sandbox as :PATH, or as NAME:PATH to name the sandbox.\n"
		"If DESTINATION is a directory, the copy goes inside it. SOURCE/. stands for\n"
		"what is in SOURCE. Modes, modification times and symlinks are kept.\n"
		"\n"
		"  esq cp src :/workspace\n"
		"  esq cp :build/report.html .",
	.options =
		(const struct opt[]){
			{ "json", 0, NULL, "Print how much was copied as JSON" },
			{ 0 },
		},
	.run = cp_run,
};
