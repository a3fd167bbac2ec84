/*
 * What a gateway asks of a pod, over HTTP. Each path is /CREDENTIAL/WORD. The pod knows only the
 * digest of its credential, so reading its spec gives no access. The JSON of a POST has these:
 *
 *   store     {"endpoint", "grant"}, with which the pod reaches its part of the store
 *   label     the export to make
 *   record    the sandbox's
 *   template  {"name"} for one in the image, or else an outcome that has "export"
 *   step      rises with each pause and resume, so that a call that comes late is refused
 *
 *   start     record, template, store, step. Makes the sandbox, or lets it go on.
 *   pause     label, store, step, keepsMemory, mayDropMemory. Gives {"hasMemory"}.
 *   export    label, store, diskOnly. The sandbox goes on. Gives {"bytes"}.
 *   log       Gives {"text"}, of the sandbox or the build.
 *   build     key, details, request, template, store. Starts it.
 *   finish    label, store. Once the build has ended, exports it and gives {"outcome"}.
 *   end       The pod's process exits.
 *   owner     A GET, after which the connection is joined to the sandbox's owner.
 *
 * start, pause and finish may be repeated, by any gateway.
 */
#ifndef ESQ_SERVE_GATEWAY_KUBERNETES_POD_PROTOCOL_H
#define ESQ_SERVE_GATEWAY_KUBERNETES_POD_PROTOCOL_H

#define POD_PORT 8691
#define STORE_PORT 8692

#define POD_CREDENTIAL_VARIABLE "ESQ_POD_CREDENTIAL_DIGEST"
#define POD_WARMS_VARIABLE "ESQ_POD_WARMS"

#define POD_CALL_MS (15 * 60 * 1000)

/* An upload is stored as uploads/HASH.N, in pieces of this size. The last one is shorter. */
#define UPLOAD_PIECE_BYTES (8 * MIB)

/* Of an outcome, what may pass between a pod and a gateway. */
#define OUTCOME_FIELDS \
	STRINGS("isSnapshot", "diskOnly", "checkpoint", "user", "workdir", "env", "startCmd", \
		"readyCmd", "cpus", "memoryMiB", "diskMiB", "bytes", "error", "step")

#endif
