function [H, sinrDb] = decode(link, report, varargin)
%DECODE The channel that the BS rebuilds from a report.
%   H = tap.decode(LINK, REPORT) is subcarrier x 1 x rx x port.
%   [H, SINRDB] also gives each layer's SINR, if the report was encoded with 'layers', 'auto'.
%
%   Name-value pairs are the parameters of /v1/decode, such as 'at' for other subcarrier indices, and 'later'
%   for a time within the report's horizon.
    [body, header] = tap.internal.post(link, link.bs, 'decode', varargin, report.packed);
    H = permute(tap.internal.tensor(body, header('shape')), [1 4 3 2]);
    sinrDb = header('sinr-db');
end
