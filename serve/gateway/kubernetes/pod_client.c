#include "serve/gateway/kubernetes/pod_client.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/time.h>

#include "sandbox/client.h"
#include "serve/gateway/keys.h"
#include "serve/gateway/kubernetes/pod_protocol.h"
#include "vm/net/ports/sockets.h"

/* A node that vanishes closes no connection. */
#define KEEPALIVE_SECONDS 5

static void limit_reads(int socket, int ms)
{
	setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){ ms / 1000 },
		   sizeof(struct timeval));
}

static int dial_pod(const struct client *client, struct err *err)
{
	const struct pod *pod = client->peer;
	struct port_spec place = { .host_port = POD_PORT };

	snprintf(place.host, sizeof(place.host), "%s", pod->address);

	int socket = *pod->address ? port_dial(&place, -1, &(struct err){ 0 }) : -1;

	/* The cause would tell the caller the pod's address. */
	if (socket < 0) {
		err_set(err, ERR_FAILED, "the sandbox's pod does not answer");
		err_hint(err, "try again; if its node is down, it is soon reported as lost");
		return -1;
	}
	fcntl(socket, F_SETFL, fcntl(socket, F_GETFL) & ~O_NONBLOCK);
	limit_reads(socket, POD_CALL_MS);
	setsockopt(socket, SOL_SOCKET, SO_KEEPALIVE, &(int){ 1 }, sizeof(int));
#ifdef TCP_KEEPIDLE
	setsockopt(socket, IPPROTO_TCP, TCP_KEEPIDLE, &(int){ KEEPALIVE_SECONDS }, sizeof(int));
	setsockopt(socket, IPPROTO_TCP, TCP_KEEPINTVL, &(int){ KEEPALIVE_SECONDS }, sizeof(int));
#endif
	return socket;
}

static char *path_for(const struct pod *pod, const char *word)
{
	return xasprintf("/%s/%s", token_for("pod", pod->name).text, word);
}

cJSON *pod_call(const struct pod *pod, const char *word, const cJSON *body, struct err *err)
{
	const struct client client = { .dial = dial_pod, .peer = (void *)pod };
	AUTO(free) char *path = path_for(pod, word);

	return client_request(&client, "POST", path, body, err);
}

int pod_reach_owner(const struct pod *pod, struct err *err)
{
	const struct client client = { .dial = dial_pod, .peer = (void *)pod };
	AUTO(free) char *path = path_for(pod, "owner");
	AUTO(buf_release) struct buf early = { 0 }; /* an owner never speaks first */
	int socket = client_upgrade(&client, path, &early, err);

	if (socket >= 0)
		limit_reads(socket, 0);
	return socket;
}

bool pod_read_log(const struct pod *pod, struct buf *text, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *reply = pod_call(pod, "log", NULL, err);

	json_bytes(json_get(reply, "text"), text);
	return reply;
}
