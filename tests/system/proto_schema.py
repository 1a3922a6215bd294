"""Protobuf message classes from a table of field numbers, with no protoc and no .proto of ours."""
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_FIELD = descriptor_pb2.FieldDescriptorProto
_SCALARS = {"int64": _FIELD.TYPE_INT64, "uint64": _FIELD.TYPE_UINT64, "bool": _FIELD.TYPE_BOOL,
            "bytes": _FIELD.TYPE_BYTES, "string": _FIELD.TYPE_STRING}


def message_class(package, root, messages):
    """The class of `root`. `messages` maps names to "1 name type, 2 name type*" (* repeats)."""
    file = descriptor_pb2.FileDescriptorProto(name=package, package=package, syntax="proto3")
    for message_name, fields in messages.items():
        message = file.message_type.add(name=message_name)
        for number, name, spec in (field.split() for field in fields.split(",")):
            label = _FIELD.LABEL_REPEATED if spec.endswith("*") else _FIELD.LABEL_OPTIONAL
            field = message.field.add(name=name, number=int(number), label=label)
            type_name = spec.rstrip("*")
            field.type = _SCALARS.get(type_name, _FIELD.TYPE_MESSAGE)
            if type_name not in _SCALARS:
                field.type_name = f".{package}.{type_name}"
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(file.SerializeToString())
    descriptor = pool.FindMessageTypeByName(f"{package}.{root}")
    if hasattr(message_factory, "GetMessageClass"):  # from protobuf 4.22
        return message_factory.GetMessageClass(descriptor)
    return message_factory.MessageFactory(pool).GetPrototype(descriptor)
