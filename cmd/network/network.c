#include <poll.h>
#include <stdio.h>

#include "cmd/cli/output.h"
#include "cmd/network/ports.h"
#include "sandbox/edit.h"
#include "util/os.h"
#include "util/report.h"
#include "util/text.h"
#include "vm/net/proxy/allow.h"

#define FOLLOW_INTERVAL_MS 200

static void print_event(const cJSON *event)
{
	const char *cause = text_of(event, "cause");
	AUTO(buf_release) struct buf line = { 0 };
	AUTO(free) char *text = xasprintf(
		"%.19sZ  %-7s  %d  %s %s%s%s%s%s", text_of(event, "timestamp"),
		text_of(event, "decision"), (int)number_of(event, "status"),
		text_of(event, "method"), text_of(event, "origin"), text_of(event, "path"),
		cJSON_IsTrue(json_get(event, "credentialInjected")) ? "  +credential" : "",
		*cause ? "  " : "", cause);

	text_add_one_line(&line, text);
	puts(line.data);
}

static bool print_events_after(const struct client *client, const struct args *args, int64_t *after,
			       struct err *err)
{
	AUTO(free) char *path = xasprintf("/esq/v1/network/log?after=%lld", (long long)*after);
	AUTO(cJSON_Delete) cJSON *reply = client_request(client, "GET", path, NULL, err);
	const cJSON *events = json_get(reply, "events");
	const cJSON *event;

	cJSON_ArrayForEach(event, events) {
		int64_t id = number_of(event, "id");

		if (id > *after + 1)
			report_note("%lld events are no longer kept", (long long)(id - *after - 1));
		*after = id;
		if (args_flag(args, "denied") && streq(text_of(event, "decision"), "allowed"))
			continue;
		(args_flag(args, "json") ? print_json : print_event)(event);
	}
	return reply != NULL;
}

static int log_run(const struct args *args, struct err *err)
{
	AUTO(client_free) struct client *client = client_require(args_operand(args, 0), err);
	int64_t after = 0;

	if (!client || !print_events_after(client, args, &after, err))
		return -1;

	/* It ends quietly with the sandbox, or when its reader has gone. */
	while (args_flag(args, "follow") && fflush(stdout) == 0 &&
	       os_poll(&(struct pollfd){ STDOUT_FILENO }, 1, FOLLOW_INTERVAL_MS) <= 0 &&
	       print_events_after(client, args, &after, &(struct err){ 0 }))
		continue;
	return 0;
}

static int change_origins(const struct args *args, bool allows, struct err *err)
{
	const char *name = args->operand_count > 1 ? args_operand(args, 0) : NULL;
	const char *origins = args_operand(args, args->operand_count - 1);
	AUTO(client_free) struct client *client = client_use(name, err);

	if (!client && name)
		err_hint(err, "to name several origins, put commas between them");
	if (!client)
		return -1;

	AUTO(cJSON_Delete) cJSON *reply = (allows ? edit_allow : edit_deny)(client, origins, err);

	if (reply && args_flag(args, "json"))
		print_json(reply);
	else if (reply)
		report_note("%s %s", allows ? "allowed" : "denied", origins);
	return status_of(reply);
}

static int allow_run(const struct args *args, struct err *err)
{
	return change_origins(args, true, err);
}

static int deny_run(const struct args *args, struct err *err)
{
	return change_origins(args, false, err);
}

static const struct command log_command = {
	.name = "log",
	.operands = "[NAME]",
	.max_operands = 1,
	.summary = "Show what the proxy allowed and refused",
	.description = "The last 500 requests are kept, without queries, headers or bodies.",
	.options =
		(const struct opt[]){
			{ "follow", 'f', NULL, "Go on showing requests until the sandbox stops" },
			{ "denied", 0, NULL, "Show only those that were refused or failed" },
			{ "json", 0, NULL, "Print each as a line of JSON" },
			{ 0 },
		},
	.run = log_run,
};

static const struct command allow_command = {
	.name = "allow",
	.operands = "[NAME] ORIGINS",
	.min_operands = 1,
	.max_operands = 2,
	.choices = PRESET_NAMES,
	.summary = "Let a sandbox reach more origins",
	.description =
		"ORIGINS is a list with commas, as for --allow. Open connections stay open.\n"
		"The presets are " PRESET_NAMES ".",
	.options =
		(const struct opt[]){
			{ "json", 0, NULL, "Print the new policy as JSON" },
			{ 0 },
		},
	.run = allow_run,
};

static const struct command deny_command = {
	.name = "deny",
	.operands = "[NAME] ORIGINS",
	.min_operands = 1,
	.max_operands = 2,
	.choices = PRESET_NAMES,
	.summary = "Take origins away from a sandbox",
	.description =
		"ORIGINS is a list with commas, as for --allow. A host alone stands for all of\n"
		"its schemes and ports. Every open connection is closed.",
	.options =
		(const struct opt[]){
			{ "json", 0, NULL, "Print the new policy as JSON" },
			{ 0 },
		},
	.run = deny_run,
};

const struct command cmd_network = {
	.name = "network",
	.summary = "Watch and change a sandbox's network and ports",
	.subcommands = (const struct command *const[]){ &network_status_command, &log_command,
							&allow_command, &deny_command,
							&network_forward_command,
							&network_auth_port_command,
							&network_close_auth_port_command, NULL },
};
