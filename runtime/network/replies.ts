import { GATEWAY, GATEWAY_MAC, GUEST, GUEST_MAC } from "./addresses.js";
import {
  ARP_PREFIX,
  ETHERNET_HEADER,
  EtherType,
  IP_HEADER,
  IpProtocol,
  type Packet,
  TcpFlag,
  tcpHeaderSize,
} from "./read-frame.js";

/** The frames that the runtime makes itself, with no stack. */

export const MAX_UDP_PAYLOAD = 65520 - IP_HEADER - 8;
const [UNREACHABLE, PORT_UNREACHABLE, PROHIBITED] = [3, 3, 13];

export function arpReply(address: number): Buffer {
  const body = [ARP_PREFIX, Buffer.of(2), GATEWAY_MAC, be32(address), GUEST_MAC, be32(GUEST)];
  return Buffer.concat([GUEST_MAC, GATEWAY_MAC, be16(EtherType.arp), ...body]);
}

/** Makes the guest's call fail at once, rather than at its time limit. A reset gets no answer. */
export function refusal(packet: Packet): Buffer | undefined {
  if (packet.kind === "tcp") return packet.flags & TcpFlag.rst ? undefined : reset(packet);
  // Linux tells an unconnected or waiting UDP socket of a closed port, but not of every other fault.
  const code = packet.kind === "udp" ? PORT_UNREACHABLE : PROHIBITED;
  const quoted = packet.frame.subarray(ETHERNET_HEADER, ETHERNET_HEADER + IP_HEADER + 8);
  const message = Buffer.concat([Buffer.of(UNREACHABLE, code, 0, 0, 0, 0, 0, 0), quoted]);
  message.writeUInt16BE(checksum(message), 2);
  return ipFrame(GATEWAY, IpProtocol.icmp, message);
}

/** It has no checksum, which IPv4 allows. */
export function udpFrame(address: number, port: number, guestPort: number, payload: Buffer): Buffer {
  const header = [port, guestPort, 8 + payload.length, 0].map(be16);
  return ipFrame(address, IpProtocol.udp, Buffer.concat([...header, payload]));
}

/** RFC 9293, section 3.10.7.1. */
function reset({ segment, address, port, flags }: Packet): Buffer {
  const answer = Buffer.alloc(20);
  answer.writeUInt16BE(port, 0);
  segment.copy(answer, 2, 0, 2);
  answer[12] = 5 << 4;
  if (flags & TcpFlag.ack) {
    segment.copy(answer, 4, 8, 12);
    answer[13] = TcpFlag.rst;
  } else {
    const controls = (flags & TcpFlag.syn ? 1 : 0) + (flags & TcpFlag.fin ? 1 : 0);
    const length = segment.length - tcpHeaderSize(segment) + controls;
    answer.writeUInt32BE((segment.readUInt32BE(4) + length) >>> 0, 8);
    answer[13] = TcpFlag.rst | TcpFlag.ack;
  }
  const pseudoHeader = [be32(address), be32(GUEST), be16(IpProtocol.tcp), be16(answer.length)];
  answer.writeUInt16BE(checksum(Buffer.concat([...pseudoHeader, answer])), 16);
  return ipFrame(address, IpProtocol.tcp, answer);
}

function ipFrame(source: number, protocol: number, payload: Buffer): Buffer {
  const header = Buffer.alloc(IP_HEADER);
  header[0] = 0x45;
  header.writeUInt16BE(IP_HEADER + payload.length, 2);
  header[8] = 64;
  header[9] = protocol;
  header.writeUInt32BE(source, 12);
  header.writeUInt32BE(GUEST, 16);
  header.writeUInt16BE(checksum(header), 10);
  return Buffer.concat([GUEST_MAC, GATEWAY_MAC, be16(EtherType.ipv4), header, payload]);
}

/** RFC 1071, over an even number of bytes. */
function checksum(bytes: Buffer): number {
  let sum = 0;
  for (let at = 0; at < bytes.length; at += 2) sum += bytes.readUInt16BE(at);
  while (sum > 0xffff) sum = (sum & 0xffff) + (sum >>> 16);
  return 0xffff - sum;
}

export function be16(value: number): Buffer {
  return Buffer.of(value >> 8, value);
}

function be32(value: number): Buffer {
  return Buffer.of(value >> 24, value >> 16, value >> 8, value);
}
