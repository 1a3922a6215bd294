#include "objfile/helper/messages.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

union fd_control {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(sizeof(struct index_fds))];
};

static int outcome(ssize_t transferred)
{
	if (transferred > 0)
		return 0;
	return transferred == 0 || errno == ECONNRESET ? -EPIPE : -errno;
}

int index_request_send(int socket, struct index_request *request)
{
	snprintf(request->path, sizeof(request->path), "%s", request->ref.path);

	size_t size = offsetof(struct index_request, path) + strlen(request->path) + 1;

	return outcome(send(socket, request, size, MSG_DONTWAIT | MSG_NOSIGNAL));
}

int index_request_receive(int socket, struct index_request *request)
{
	int code = outcome(recv(socket, request, sizeof(*request), 0));

	request->ref.path = request->path;
	return code;
}

int index_reply_send(int socket, const struct index_reply *reply, struct index_fds fds)
{
	struct iovec data = { (void *)reply, sizeof(*reply) };
	struct msghdr message = { .msg_iov = &data, .msg_iovlen = 1 };
	union fd_control control = { .bytes = { 0 } };

	if (fds.index >= 0) {
		control.header.cmsg_len =
			CMSG_LEN(fds.lines >= 0 ? sizeof(fds) : sizeof(fds.index));
		control.header.cmsg_level = SOL_SOCKET;
		control.header.cmsg_type = SCM_RIGHTS;
		memcpy(control.bytes + CMSG_LEN(0), &fds, sizeof(fds));
		message.msg_control = &control;
		message.msg_controllen = sizeof(control);
	}
	return outcome(sendmsg(socket, &message, MSG_NOSIGNAL));
}

int index_reply_receive(int socket, struct index_reply *reply, struct index_fds *fds)
{
	union fd_control control;
	struct iovec data = { reply, sizeof(*reply) };
	struct msghdr message = { .msg_iov = &data,
				  .msg_iovlen = 1,
				  .msg_control = &control,
				  .msg_controllen = sizeof(control) };
	int code = outcome(recvmsg(socket, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC));

	*fds = INDEX_FDS_NONE;
	if (!code && message.msg_controllen >= CMSG_LEN(sizeof(int)))
		memcpy(fds, control.bytes + CMSG_LEN(0),
		       MIN(control.header.cmsg_len - CMSG_LEN(0), sizeof(*fds)));
	return code;
}
