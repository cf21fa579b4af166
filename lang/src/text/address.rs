//! IP addresses and blocks. An IPv4-mapped address counts as IPv4.

use std::net::IpAddr;

use ipnet::IpNet;

/// The address that `text` spells, if any.
pub fn parse_address(text: &str) -> Option<IpAddr> {
    text.parse()
        .ok()
        .map(|address: IpAddr| address.to_canonical())
}

/// The block that `text` spells, without its host bits. A lone address is a block of one.
pub(crate) fn parse_block(text: &str) -> Option<IpNet> {
    let Ok(block) = text.parse::<IpNet>() else {
        return parse_address(text).map(IpNet::from);
    };
    let mapped = match (block.addr().to_canonical(), block) {
        (address @ IpAddr::V4(_), IpNet::V6(_)) if block.prefix_len() >= 96 => {
            IpNet::new(address, block.prefix_len() - 96).ok()
        }
        _ => None,
    };
    Some(mapped.unwrap_or(block).trunc())
}

/// The block of this length around `address`, if its family has one.
pub fn block_around(address: IpAddr, length: u8) -> Option<IpNet> {
    IpNet::new(address, length).ok().map(|block| block.trunc())
}
